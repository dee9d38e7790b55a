/**
 * What a run measured, as plain data. Times are milliseconds, rates are per second and shares are fractions. A share or
 * percentile of no calls is `NaN`, so that no assertion on it passes by accident.
 */
import type { BreakerState } from "../Events.ts"
import type { Priority } from "../Priority.ts"

/** Percentiles are exact to three significant digits. */
export interface Percentiles {
  readonly mean: number
  readonly p50: number
  readonly p95: number
  readonly p99: number
  readonly max: number
}

/** How calls ended. Each call ends in exactly one way. */
export interface Endings {
  /** The dependency's answer reached the caller. */
  readonly succeeded: number
  /** A fallback answered. */
  readonly degraded: number
  /** The policy turned the call away, and sent nothing. */
  readonly refused: number
  /** Its timeout, its deadline or its caller's patience ran out, or it had not ended ten minutes after the scenario. */
  readonly timedOut: number
  /** It ended with the dependency's error. */
  readonly failed: number
}

/** A set of calls. A call, with all its attempts, belongs to the moment at which it started. */
export interface Calls extends Endings {
  readonly calls: number
  readonly successRate: number
  /** Attempts that were sent to the dependency. */
  readonly sent: number
  /** `sent` per call. */
  readonly load: number
  /** Calls that sent at least one attempt. */
  readonly reached: number
  /** Of successful calls. */
  readonly latency: Percentiles
  /** Of every call, however it ended. */
  readonly latencyOfAll: Percentiles
}

/** The calls that started in a span of time. */
export interface Period extends Calls {
  readonly from: number
  readonly until: number
  /** Successes per second. */
  readonly throughput: number
  /** Successes as a share of the most of these calls that the dependency could have served. */
  readonly goodput: number
  /** The mean time that an attempt spent in the dependency's queue before a worker took it. */
  readonly meanQueueWait: number
  /** By the `name` of each source of load that has one. */
  readonly sources: Readonly<Record<string, Calls>>
  /** Of recorded calls, the 100 busiest tenants. */
  readonly tenants: Readonly<Record<string, Calls>>
  readonly priorities: Readonly<Partial<Record<Priority, Calls>>>
}

/** A span in which neither the dependency nor the load changes. */
export interface Phase extends Period {
  /** Whether a fault or a surge of load is in force. */
  readonly troubled: boolean
}

/** One step of the timeline. The counts are totals for the step, and the gauges are read at its end. */
export interface Step extends Endings {
  readonly from: number
  readonly until: number
  readonly calls: number
  /** Of the successful calls that started in the step. */
  readonly p50: number
  readonly p99: number
  /** Attempts sent during the step. */
  readonly sent: number
  /** Those of `sent` that were not the first of their call: retries and hedges. */
  readonly retries: number
  /** Attempts that a caller is waiting on. */
  readonly inFlight: number
  /** The most of those at any moment of the step. */
  readonly peakInFlight: number
  /** The dependency's busy workers and its queue, with the work of callers who have left. */
  readonly working: number
  readonly queued: number
  /** The first client's bulkhead limit. */
  readonly limit: number | undefined
  /** The sum of all the clients' limits, to set beside `inFlight`. */
  readonly totalLimit: number | undefined
  /** Breakers that are open or half-open, over all clients and keys. */
  readonly openBreakers: number
}

export interface BreakerSpan {
  readonly from: number
  readonly until: number
  readonly state: BreakerState
}

/** The totals leave out the warm-up. `timeline` and `breaker` cover the whole run. */
export interface Result extends Period {
  readonly scenario: string
  readonly seed: number | string
  /** From the start of the first fault or surge to the end of the last. */
  readonly trouble: { readonly from: number; readonly until: number } | undefined
  /** The calls that ended before it. If most of them failed, there is no time to detect or to recover. */
  readonly beforeTrouble: Calls | undefined
  /**
   * From the start of the trouble until a breaker first opened or a call was first refused; `undefined` if neither.
   * Neither counts if the policy was doing it already.
   */
  readonly timeToDetect: number | undefined
  /**
   * From the end of the trouble until the success rate was back to 90% of what it was before:
   * `Infinity` if it never was, and `undefined` if the scenario has no trouble that ends.
   */
  readonly timeToRecover: number | undefined
  readonly peakInFlight: number
  /** The most attempts, and the most retries and hedges, that were sent in any 100 ms bucket. */
  readonly peakSent: number
  readonly peakRetries: number
  /** The attempts that each replica got. */
  readonly sentByReplica: ReadonlyArray<number>
  readonly phases: ReadonlyArray<Phase>
  readonly timeline: ReadonlyArray<Step>
  /** When the first client's breaker was in a state other than closed. */
  readonly breaker: ReadonlyArray<BreakerSpan>
}
