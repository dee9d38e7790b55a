// A pattern's options, declared once. Their types, checks, defaults and names in files all follow from the declaration.
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import type { Simplify } from "effect/Types"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import { allowedBy, type Field, field, readBoolean } from "./fields.ts"
import { isSection, valueAt, type Written } from "./merge.ts"
import type { PolicySettings } from "./policy.ts"
import { otherMember, type Problem, problem } from "./problems.ts"

export interface Defaulted<A, Input> {
  readonly field: Field<A, Input>
  readonly default: A
}

export interface Mandatory<A, Input> {
  readonly field: Field<A, Input>
  readonly required: true
}

/** The default is a setting, so that of a duration is in milliseconds. */
export const withDefault = <A, Input>(field: Field<A, Input>, value: NoInfer<A>): Defaulted<A, Input> => ({
  field,
  default: value
})

export const required = <A, Input>(field: Field<A, Input>): Mandatory<A, Input> => ({ field, required: true })

type Entry = Field<unknown> | Defaulted<unknown, unknown> | Mandatory<unknown, unknown>

/** A bare field may be left out, and is then `undefined`. */
export type Fields = Readonly<Record<string, Entry>>

type FieldIn<E> = E extends { readonly field: infer F } ? F : E
type ValueIn<E> = FieldIn<E> extends Field<infer A> ? A : never
type InputIn<E> = FieldIn<E> extends { readonly "~input"?: infer Input } ? Input : never
type RequiredNames<F> = { [Name in keyof F]: F[Name] extends { readonly required: true } ? Name : never }[keyof F]

/** The options as users write them. */
export type InputOf<F> = Simplify<
  { readonly [Name in RequiredNames<F>]: InputIn<F[Name]> } & {
    readonly [Name in keyof Omit<F, RequiredNames<F>>]?: InputIn<F[Name]> | undefined
  }
>

/** The options once they have been checked and have their defaults. */
export type SettingsOf<F> = {
  readonly [Name in keyof F]: ValueIn<F[Name]> | (F[Name] extends { readonly field: unknown } ? never : undefined)
}

const fieldIn = (entry: Entry): Field<unknown> => ("field" in entry ? entry.field : entry)

/** Options within an option. What is left out stays out, since it may come from another source. */
export const group = <F extends Fields>(
  fields: F
): Field<{ readonly [Name in keyof F]?: ValueIn<F[Name]> }, InputOf<F>> =>
  // `Schema` is never used as a value: that would make a bundler keep the whole of it, some 200 kB.
  Schema.Struct(Record.map(fields as Fields, (entry) => Schema.optionalKey(fieldIn(entry)))) as never

/** Groups under names that the user chooses. */
export const named = <A, Input>(
  entry: Field<A, Input>
): Field<Readonly<Record<string, A>>, Readonly<Record<string, Input>>> => Schema.Record(Schema.String, entry)

/** A group, or a single value in its place. Only the one that the input resembles reports problems. */
export const sectionOr = <Group, GroupInput, A, Input>(
  group: Field<Group, GroupInput>,
  value: Field<A, Input>
): Field<Group | A, GroupInput | Input> =>
  Schema.Union([
    group,
    Schema.Unknown.check(Schema.makeFilter((input) => !isSection(input) || otherMember)).pipe(Schema.decodeTo(value))
  ])

export const off: Field<false, false> = field("a section of options, or false", { const: false }, (input) =>
  readBoolean(input) === false ? false : undefined
)

/** Checks rules that span options. It reads them as written, so that one error can list these with the wrong values. */
export class Rules {
  readonly problems: Array<Problem> = []
  private readonly name: string
  private readonly written: Written

  constructor(name: string, written: Written) {
    this.name = name
    this.written = written
  }

  /** The value at a dotted path within the section. */
  at(path: string): unknown {
    return valueAt(this.written, path)
  }

  has(path: string): boolean {
    return this.at(path) !== undefined
  }

  refuse(wrong: boolean, path: string, allowed: string): void {
    if (wrong) this.problems.push(problem(`${this.name}.${path}`, this.at(path), allowed))
  }

  /** Refuses each required field that `given`, which stands at `prefix`, lacks. */
  require(fields: Fields, given: unknown, prefix = ""): void {
    for (const [name, entry] of Object.entries(fields)) {
      if ("required" in entry && fieldOf(given, name) === undefined) {
        this.problems.push(problem(`${this.name}.${prefix}${name}`, undefined, allowedBy(entry.field)))
      }
    }
  }
}

interface Traits {
  /** Whether the pattern may start a second attempt of a call. */
  readonly repeats?: boolean | undefined
  /** Whether `false` may stand in place of the section. */
  readonly canBeOff?: boolean
  /** For a pattern that follows from others. Any other is on when its section is given. */
  readonly isOn?: (policy: PolicySettings) => boolean
}

export interface Section<out Input, out Settings> extends Traits {
  readonly name: string
  readonly schema: Field<unknown, Input>
  conflicts(written: Written): ReadonlyArray<Problem>
  settings(decoded: object, policy: PolicySettings): Settings
}

const defaultsOf = (fields: Fields): object =>
  Record.map(fields, (entry) => ("default" in entry ? entry.default : undefined))

/** `settings` works out what depends on several options, or on the policy's. */
export const section = <F extends Fields, Settings = SettingsOf<F>>(
  name: string,
  fields: F,
  details: Traits & {
    readonly rules?: (rules: Rules) => void
    readonly settings?: (options: SettingsOf<F>, policy: PolicySettings) => Settings
  } = {}
): Section<InputOf<F>, Settings> => ({
  ...details,
  name,
  schema: (details.canBeOff ? sectionOr(group(fields), off) : group(fields)) as Field<unknown, InputOf<F>>,
  conflicts: (written) => {
    const rules = new Rules(name, written)
    rules.require(fields, written)
    details.rules?.(rules)
    return rules.problems
  },
  settings: (decoded, policy) => {
    const options = { ...defaultsOf(fields), ...decoded } as SettingsOf<F>
    return details.settings ? details.settings(options, policy) : (options as Settings)
  }
})
