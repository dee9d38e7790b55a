// The options of a policy that belong to no pattern.
import type * as Duration from "effect/Duration"
import type * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import type { Outcome } from "../../Outcome.ts"
import * as F from "./fields.ts"

/** A function of whatever a call ends with. Declared as a method so that its parameter may be annotated more narrowly. */
export type Inspect<Input, Result> = { inspect(input: Input): Result }["inspect"]

type Expected = ReadonlyArray<string> | Inspect<unknown, boolean>
type Classify = Inspect<Exit.Exit<unknown, unknown>, Outcome | undefined>

export interface TimeOptions {
  /** For each attempt. Default: 10 s. `false` turns it off. */
  readonly timeout?: Duration.Input | false | undefined
  /** For the whole call. An inherited deadline applies whether or not this is set. */
  readonly deadline?: Duration.Input | undefined
}

export interface ClassifyOptions {
  /** Business errors, by tag or predicate. They show a healthy dependency, and are not retried. */
  readonly expected?: Expected | undefined
  /** Overrides the outcome of an attempt. Return `undefined` for the default. Never sees an interruption. */
  readonly classify?: Classify | undefined
}

export interface KeyOptions {
  /** How many keys each pattern keeps state for. Default: 10,000. */
  readonly maxKeys?: number | undefined
}

export interface InstanceOptions extends KeyOptions {
  /** Names it in errors, events and configuration. */
  readonly name?: string | undefined
  /** Inside a policy, keep a copy per call `key`. By default a shared instance is one state, whatever the key. */
  readonly perKey?: boolean | undefined
}

/** Times are milliseconds, and Infinity stands for none. */
export interface PolicySettings {
  readonly idempotent: boolean
  readonly timeout: number
  readonly deadline: number
  readonly expected: Expected
  readonly classify: Classify | undefined
  readonly order: "retry-inside" | "retry-outside"
  readonly maxKeys: number
  /** Whether some pattern may start a second attempt of a call. */
  readonly repeats: boolean
}

const readExpected = (input: unknown): Expected | undefined => {
  if (typeof input === "function") return input as Expected
  if (typeof input === "string") return input.split(",").flatMap((tag) => tag.trim() || [])
  return Array.isArray(input) && input.every(Predicate.isString) ? input : undefined
}

type Given = Omit<PolicySettings, "repeats">

export const policyFields: { readonly [Name in keyof Given]: F.Field<Given[Name]> } = {
  idempotent: F.field("true or false", false, (input) => (typeof input === "boolean" ? input : undefined)),
  timeout: F.field(
    'a duration above 0, such as "2 seconds", or false',
    { anyOf: [F.durationJson, { const: false }] },
    (input) => (F.readBoolean(input) === false ? Number.POSITIVE_INFINITY : F.readPositiveMillis(input))
  ),
  deadline: F.duration("above 0", "or Infinity"),
  expected: F.field("a list of error tags, or a predicate", { type: "array", items: { type: "string" } }, readExpected),
  classify: F.callback<Classify>("a function from the Exit to an outcome"),
  order: F.oneOf(["retry-inside", "retry-outside"]),
  maxKeys: F.whole(1)
}

export const policyDefaults: Given = {
  idempotent: false,
  timeout: 10_000,
  deadline: Number.POSITIVE_INFINITY,
  expected: [],
  classify: undefined,
  order: "retry-inside",
  maxKeys: 10_000
}
