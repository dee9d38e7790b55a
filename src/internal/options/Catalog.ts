import * as Result from "effect/Result"
import * as Struct from "effect/Struct"
import { type Shape, shapeOf } from "../overrides/shape.ts"
import type { Field } from "./fields.ts"
import { isSection, type Written } from "./merge.ts"
import { type PolicySettings, policyDefaults, policyFields } from "./policy.ts"
import { decodeOptions, type Problem, problem } from "./problems.ts"
import { group, type Section } from "./section.ts"

/** A policy's own settings and, under its name, those of each pattern. A pattern that is off has `undefined`. */
export type Settings = PolicySettings & { readonly [pattern: string]: unknown }

/** Every option that a policy can have: its own, and a section for each pattern. One Schema reads code and files alike. */
export class Catalog<Known extends Settings = Settings> {
  readonly sections: ReadonlyArray<Section<unknown, unknown>>
  readonly schema: Field<Written>
  readonly shape: Shape

  static of<Known extends Settings>(
    patterns: ReadonlyArray<{ readonly options?: Section<unknown, unknown> }>
  ): Catalog<Known> {
    return new Catalog(patterns.flatMap(({ options }) => options ?? []))
  }

  constructor(sections: ReadonlyArray<Section<unknown, unknown>>) {
    const { idempotent, timeout, deadline, ...others } = policyFields
    const schemas = Object.fromEntries(sections.map(({ name, schema }) => [name, schema]))
    this.sections = sections
    this.schema = group({ idempotent, timeout, deadline, ...schemas, ...others })
    this.shape = shapeOf(this.schema.ast)
  }

  /** Checks options that `merge` has put together, and fills in the defaults. */
  resolve(options: Written): Result.Result<Known, ReadonlyArray<Problem>> {
    const decoded = decodeOptions(this.schema, options)
    const given = this.sections.filter(({ name }) => isSection(options[name]))
    const repeats = given.some((section) => section.repeats)
    const problems = [
      ...(Result.isFailure(decoded) ? decoded.failure : []),
      ...(repeats && options.idempotent === undefined
        ? [problem("idempotent", undefined, "true or false, set in code: is a second attempt safe?")]
        : []),
      ...given.flatMap((section) => section.conflicts(options[section.name] as Written))
    ]
    return problems.length > 0 ? Result.fail(problems) : Result.map(decoded, (read) => this.settingsOf(read, repeats))
  }

  private settingsOf(decoded: Written, repeats: boolean): Known {
    const policy = { ...policyDefaults, ...Struct.pick(decoded, Object.keys(policyFields)), repeats }
    const patterns = this.sections.map((section) => {
      const given = decoded[section.name]
      const isOn = given !== false && (section.isOn?.(policy) ?? given !== undefined)
      return [section.name, isOn ? section.settings(given ?? {}, policy) : undefined]
    })
    return { ...policy, ...Object.fromEntries(patterns) }
  }
}
