import * as Result from "effect/Result"
import { InvalidPolicy } from "../Errors.ts"
import type { Definition } from "../extend/Definition.ts"
import type { Catalog, Settings } from "../internal/options/Catalog.ts"
import { readBoolean } from "../internal/options/fields.ts"
import { isSection, merge, type Written } from "../internal/options/merge.ts"
import { type Problem, problem } from "../internal/options/problems.ts"
import type { Slot } from "./Slot.ts"

/** `"Policy"`, `"Configured"` for one whose patterns come from configuration, or the module of a standalone pattern. */
export type Kind = string

export interface Parts {
  readonly kind: Kind
  readonly name: string
  /** Without the shared instances. */
  readonly options: Written
  readonly catalog: Catalog
  /** The patterns that it can run. */
  readonly definitions: ReadonlyArray<Definition>
  /** What was given in place of a section: the pattern of a standalone instance, or an instance to adopt. */
  readonly shared?: Readonly<Record<string, Slot | object>>
}

/** What the code said of a policy, which bounds what configuration may say. */
export class Declaration {
  readonly kind: Kind
  readonly name: string
  readonly options: Written
  readonly catalog: Catalog
  readonly definitions: ReadonlyArray<Definition>
  readonly shared: Readonly<Record<string, Slot | object>>

  constructor({ kind, name, options, catalog, definitions, shared = {} }: Parts) {
    this.kind = kind
    this.name = name
    this.options = merge({}, options)
    this.catalog = catalog
    this.definitions = definitions
    this.shared = shared
  }

  get timed(): boolean {
    return this.kind === "Policy" || this.kind === "Configured" || this.kind === "Timeout"
  }

  /** The settings with these overrides laid over the code's options, in order. */
  resolve(...layers: ReadonlyArray<Written>): Result.Result<Settings, InvalidPolicy> {
    const overrides = layers.reduce(merge, {})
    const forbidden = Object.entries(overrides).flatMap(([option, value]) => this.forbid(option, value) ?? [])
    const allowed = (layer: Written): Written =>
      Object.fromEntries(
        Object.entries(layer).filter(([option]) => !forbidden.some((found) => found.option === option))
      )
    const resolved = this.catalog.resolve([this.options, ...layers.map(allowed)].reduce(merge))
    const problems = [...forbidden, ...(Result.isFailure(resolved) ? resolved.failure : [])]
    return Result.isSuccess(resolved) && problems.length === 0
      ? Result.succeed(resolved.success)
      : Result.fail(new InvalidPolicy({ policy: this.name, problems }))
  }

  private forbid(option: string, value: unknown): Problem | undefined {
    const refuse = (allowed: string): Problem => problem(option, value, allowed)
    if (option === "idempotent") return refuse("nothing: only code may say whether a call is safe to repeat")
    if (Object.hasOwn(this.shared, option))
      return refuse("nothing: it is a shared instance, so tune it under its own name")
    if (this.kind === "Configured") return undefined
    const addsPattern = this.catalog.sections.some(({ name, isOn }) => name === option && isOn === undefined)
    if (addsPattern && !isSection(this.options[option]) && readBoolean(value) !== false) {
      return refuse("nothing: the code does not declare this pattern, and adding it would change the call's type")
    }
    const turnsTimeoutOn = option === "timeout" && this.options.timeout === false && readBoolean(value) !== false
    if (turnsTimeoutOn || (option === "deadline" && !this.timed)) {
      return refuse("nothing: the code has no such time limit, and adding it would change the call's error type")
    }
    return undefined
  }
}
