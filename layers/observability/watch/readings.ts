// The plain numbers that the metrics, the JSON and the dashboard are all made from.
import type { PolicyEvent } from "../../../src/Events.ts"
import type { Extension } from "../../../src/extend/index.ts"
import type { Snapshot } from "../../../src/Policy.ts"

/** How a whole call ended. `ignored` is one whose caller left, or that says nothing about the dependency. */
export type CallKind = "successful" | "failed" | "timeout" | "refused" | "ignored"

/** What is counted only while a policy is being watched. */
export interface Tally extends Record<CallKind, number> {
  /** Of the successful: those that ended in an error which is not the dependency's fault, such as a 401 or a 404. */
  rejected: number
  /** Of the failed and timed out: those whose body or stream broke after a good start. */
  lateFailures: number
  /** Calls that have begun and not ended: queued, running, backing off or being read. */
  underWay: number
  /** From closed, and from half-open. */
  openings: number
  reopenings: number
  reloads: number
}

export interface PolicyReading extends Snapshot {
  /** `"policy"`, or the standalone pattern, such as `"bulkhead"`. */
  readonly type: string
  /** Whether it enforces time limits, as a standalone breaker does not. */
  readonly timed: boolean
  readonly tally: Readonly<Tally>
  /** Attempts that were refused, by the error's tag. */
  readonly refusals: Readonly<Record<string, number>>
  /** For each pattern that it uses but does not own, the owner's name. */
  readonly shared: Readonly<Record<string, string>>
  /** Rates are fractions. */
  readonly thresholds: {
    readonly [Name in "failureRate" | "slowCallRate" | "slowCallMillis" | "timeoutMillis"]: number | undefined
  }
}

/** Of `Timeout.after`, `Deadline.within` and `Fallback.protect`, which belong to no policy. */
export type TallyWithoutPolicy = Record<"TimedOut" | "DeadlineExceeded" | "FellBack", number>

/** What the `read()` of each other kind of registry member gives. */
export interface Components {
  readonly WorkQueue: Numbers<
    "workers" | "running" | "queued" | "capacity" | "succeeded" | "failed" | "cancelled" | "refused"
  >
  readonly Outbox: Numbers<"depth" | "capacity" | "oldestAgeMillis" | "dead" | "accepted" | "delivered" | "refused">
  readonly Redis: Numbers<"commands" | "failures" | "localDecisions"> & {
    readonly sharing: boolean
    readonly whenAway: "local" | "allow" | "deny"
  }
  readonly Configuration: Numbers<"applied" | "rejected"> & { readonly valid: boolean }
}

type Numbers<Name extends string> = Readonly<Record<Name, number>>

export interface Component<Kind extends keyof Components = keyof Components> {
  readonly kind: Kind
  readonly name: string
  readonly read: () => Components[Kind]
  readonly events?: Extension.Hub<PolicyEvent>
}
