// What a pattern declares. The engine, configuration, metrics and the dashboard know nothing else of it.
import type * as Effect from "effect/Effect"
import type { Section } from "../internal/options/section.ts"
import type { Call, RunningPolicy } from "./contract.ts"

/** Where patterns stand in a policy, outermost first. Those with the same number keep the order of their list. */
export const Position = {
  /** Sees every call, even one that then shares another's run. */
  observer: 0,
  coalesce: 100,
  /** Once for each call, around all of its attempts. */
  call: 200,
  breakerAroundRetries: 300,
  retry: 400,
  breakerWithinRetries: 500,
  hedge: 600,
  /** Patterns further in see the target as the call's key. */
  balancer: 650,
  breakerPerTarget: 675,
  /** Once for each attempt, before it takes a permit or is charged to a rate limit. */
  attempt: 700,
  throttle: 800,
  bulkhead: 900,
  rateLimit: 1000,
  /** Just around the work. */
  work: 1100
} as const

/** What a running pattern is given. */
export interface Self<Settings> {
  /** Always the present ones: configuration may replace them. */
  readonly settings: Settings
  /** The policy that owns it. Others may share it, and `call.policy` is the one that was called. */
  readonly policy: RunningPolicy
  /** Whether this call's key picks a copy of the state. A shared instance is one state, unless made with `perKey`. */
  isKeyed(call: Call): boolean
}

/** What any running pattern may have, besides its role. */
export interface Instance<Snapshot = unknown> {
  /** Its counters and present state, as plain data. */
  snapshot?(now: number): Snapshot
  /** The settings have changed. An Effect that it returns is run uninterruptibly. */
  tune?(now: number): Effect.Effect<void> | void
  /** No attempt has this key now, and none will: a balancer's target has left. */
  forget?(key: string): void
  /** A policy that uses it has closed: its owner, or one that shares it. */
  close?(policy: RunningPolicy): void
}

/** It is exported as `PREFIX_NAME`, with the policy's name as the label `name`, and shown on the dashboard. */
export interface Metric<Snapshot, Settings = unknown> {
  readonly type: "counter" | "gauge"
  readonly name: string
  readonly help: string
  readonly labels?: Readonly<Record<string, string>>
  /** A label, such as `"target"`, for each of whose values `read` gives a number. The first 100 values are exported. */
  readonly by?: string
  /** While this is undefined, the metric does not apply. */
  read(snapshot: Snapshot, settings: Settings): number | Readonly<Record<string, number | undefined>> | undefined
  /** How a gauge reads when several policies have one name. Default: the sum. */
  readonly combine?: (a: number, b: number) => number
}

export interface Definition<Settings = unknown, Running = object, Snapshot = unknown> {
  /** The name of its section of options, and of its part of a snapshot. */
  readonly name: string
  /** A pattern with no options is always on. */
  readonly options?: Section<unknown, Settings>
  /** Default: `Position.attempt`. */
  readonly position?: number | ((policy: RunningPolicy) => number)
  /** The result is a guard if it has `enter`, a driver if it has `run` or `after`, and otherwise state for others. */
  make(self: Self<Settings>): Running & Instance<Snapshot>
  /** The instance for a value that users give in place of the options, to share state among policies. */
  adopt?(given: unknown): (Running & Instance<Snapshot>) | undefined
  readonly metrics?: ReadonlyArray<Metric<Snapshot, Settings>>
}

/** A pattern with its options, for a policy's `patterns`. It adds the errors `E` to the policy's calls. */
export interface Pattern<E = unknown> {
  readonly definition: Definition
  readonly options: object
  /** Only for the types. */
  readonly error?: E
}
