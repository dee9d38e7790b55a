/** What a policy is put through: a dependency, the load on it, and what goes wrong when. */
import type * as Duration from "effect/Duration"
import type { Priority } from "../Priority.ts"

/** A `Duration.Input`, or a duration as files write it: `"800ms"`, `"1.5s"`. */
export type Time = Duration.Input | `${number}${"ms" | "s" | "m" | "h"}`

export type Distribution = "constant" | "uniform" | "exponential" | "lognormal" | "pareto"

export interface Latency {
  /** `"lognormal"` by default. */
  readonly distribution?: Distribution | undefined
  readonly mean: Time
  /** By default 2.5 × the mean (lognormal), 4 × (pareto) or 1.49 × (uniform). The others follow from their mean. */
  readonly p99?: Time | undefined
}

/** How the dependency behaves. A fault replaces the fields that it names. */
export interface Conditions {
  /** How many attempts it works on at once. By default, as many as arrive. */
  readonly workers?: number | undefined
  /** How many attempts may wait for a worker, 100,000 by default. The rest get 503. */
  readonly queue?: number | undefined
  /** With every worker busy, a further attempt waits (`"queue"`, the default), or all slow down together (`"share"`). */
  readonly whenBusy?: "queue" | "share" | undefined
  /** With `"share"`: each further `workers` attempts make all work take longer by this share. */
  readonly thrash?: number | undefined
  /** The round trip, which every answer takes besides. It uses no worker. */
  readonly network?: Time | undefined
  /** A worker's time per attempt. A plain duration is constant. */
  readonly latency?: Time | Latency | undefined
  /** Multiplies the latency. */
  readonly slowdown?: number | undefined
  /** A share of attempts that stall for `factor` times their latency. */
  readonly tail?: { readonly rate: number; readonly factor: number } | undefined
  /** A share of attempts that fail. */
  readonly failures?:
    | {
        readonly rate: number
        /** 500 by default. */
        readonly status?: number | undefined
        /** Fails after this long without using a worker. By default a failure costs as much as a success. */
        readonly after?: Time | undefined
        readonly retryAfter?: Time | undefined
      }
    | undefined
  /** A share of attempts that are never answered. They use no worker. */
  readonly hangs?: number | undefined
  /** Attempts beyond it get 429. */
  readonly quota?:
    | {
        readonly limit: number
        /** One second by default. */
        readonly per?: Time | undefined
        /** Makes it a token bucket of this size, where the default is fixed windows. */
        readonly burst?: number | undefined
        /** Whether a 429 says when there will be room. */
        readonly retryAfter?: boolean | undefined
      }
    | undefined
  /** Connections are refused, and those that were open break. */
  readonly down?: boolean | undefined
  /** Whether work stops when its caller leaves. By default it goes on, and keeps its place in the queue. */
  readonly cancels?: boolean | undefined
}

export interface Span {
  /** The start of the scenario by default. */
  readonly from?: Time | undefined
  /** Its end by default. */
  readonly until?: Time | undefined
}

/** Where faults overlap, the later in the list wins, field by field. */
export interface Fault extends Conditions, Span {
  /** The replicas that it strikes, counted from 0. All by default. */
  readonly replicas?: ReadonlyArray<number> | undefined
}

/** A call of a trace, or the calls of one interval. Its times are milliseconds. What it gives replaces its load's. */
export interface RecordedCalls {
  /** Since the load's `from`. */
  readonly at: number
  /** 1 by default. A fraction is the chance of one more. */
  readonly count?: number | undefined
  /** They arrive at random within this long of `at`. By default, all at `at`. */
  readonly over?: number | undefined
  /** Multiplies the latency of these calls. */
  readonly slowdown?: number | undefined
  readonly tenant?: string | undefined
  readonly key?: string | undefined
  readonly cost?: number | undefined
}

/**
 * Calls that arrive whether or not earlier ones have ended. Give a `rate`, a `burst` or `recorded` calls. Their own `failures`,
 * `hangs` and `quota` replace the dependency's.
 */
export interface Load extends Span, Pick<Conditions, "failures" | "hangs" | "quota"> {
  /** Names these calls in the result's `sources`. */
  readonly name?: string | undefined
  /** Calls per second, over all clients. */
  readonly rate?: number | undefined
  /** The rate moves steadily from `rate` to this. */
  readonly endRate?: number | undefined
  /** Each client's part of these calls: with `[3, 1]` the first makes three quarters, and a third none. Equal by default. */
  readonly shares?: ReadonlyArray<number> | undefined
  /** At random (`"poisson"`, the default), or evenly spaced. */
  readonly arrivals?: "poisson" | "even" | undefined
  /** Calls to replay, in order of time. */
  readonly recorded?: ReadonlyArray<RecordedCalls> | undefined
  /** Calls that arrive together at `from`. */
  readonly burst?: number | undefined
  /** Multiplies the latency of these calls. */
  readonly slowdown?: number | undefined
  /** How long a caller waits before it leaves. By default, as long as it takes. */
  readonly patience?: Time | undefined
  /** These four are given to `protectWith`. The tenant and the priority are also those of the calling fiber. */
  readonly tenant?: string | undefined
  readonly priority?: Priority | undefined
  readonly key?: string | undefined
  readonly cost?: number | undefined
}

/**
 * ```ts
 * const scenario: Scenario = {
 *   duration: "1 minute",
 *   dependency: { workers: 20, latency: { mean: "50 millis", p99: "200 millis" } },
 *   load: { rate: 200 },
 *   faults: [{ from: "10 seconds", until: "30 seconds", failures: { rate: 0.6 } }]
 * }
 * ```
 */
export interface Scenario {
  readonly name?: string | undefined
  readonly description?: string | undefined
  /** For how long calls arrive. Those under way at the end are allowed to finish. */
  readonly duration: Time
  /** Calls that start before this are left out of the totals. */
  readonly warmUp?: Time | undefined
  /** Client processes, each with its own copy of the policy. One by default. */
  readonly clients?: number | undefined
  /** The clients' times of day differ by up to this much. */
  readonly clockSkew?: Time | undefined
  readonly dependency: Conditions & { readonly latency: Time | Latency }
  /**
   * How many copies of the dependency there are, or how each differs from it. A balancer's targets, and then its standbys,
   * stand for them in order. Any other policy's attempts go to each in turn.
   */
  readonly replicas?: number | ReadonlyArray<Conditions> | undefined
  readonly load: Load | ReadonlyArray<Load>
  readonly faults?: ReadonlyArray<Fault> | undefined
  /** The length of a step of the timeline. By default a round figure that gives at most 200 steps, and fewer for few calls. */
  readonly step?: Time | undefined
}
