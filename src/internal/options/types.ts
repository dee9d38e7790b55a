// Options as users write them. The public modules re-export these.
import type * as Duration from "effect/Duration"
import type * as Exit from "effect/Exit"
import type * as Schedule from "effect/Schedule"
import type * as Backoff from "../../../schedules/Backoff.ts"
import type * as RetryBudget from "../../../schedules/RetryBudget.ts"
import type { Outcome } from "../../Outcome.ts"
import type { Priority } from "../standing.ts"

/** A function of whatever a call ends with. Declared as a method so that its parameter may be annotated more narrowly. */
type Inspect<Input, Result> = { inspect(input: Input): Result }["inspect"]

export interface ClassifyOptions {
  /** Business errors, by tag or predicate. They show a healthy dependency, and are not retried. */
  readonly expected?: ReadonlyArray<string> | Inspect<unknown, boolean> | undefined
  /** Overrides the outcome of an attempt. Return `undefined` for the default. Never sees an interruption. */
  readonly classify?: Inspect<Exit.Exit<unknown, unknown>, Outcome | undefined> | undefined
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

export interface RetryOptions {
  /** Attempts in all, the first included. Default: 3. */
  readonly maxAttempts?: number | undefined
  /** The waits between attempts. Default: from 200 ms, doubling to 5 s, with full jitter. */
  readonly backoff?: Backoff.Options | undefined
  /** In place of `backoff`. It is used as given, gets the error or value as its input, and needs `maxAttempts`. */
  readonly schedule?: Schedule.Schedule<unknown, never> | undefined
  /** Decides, in place of the outcome, whether to retry. It sees values too. Idempotency still applies. */
  readonly when?: Inspect<Exit.Exit<unknown, unknown>, boolean | undefined> | undefined
  /** A failure that asks for a longer wait is not retried. Default: 60 s. */
  readonly maxRetryAfter?: Duration.Input | undefined
}

export type BudgetOption = RetryBudget.Options | RetryBudget.RetryBudget | false

export interface CircuitBreakerOptions {
  /** Which calls are judged. Default: the last 100, none older than 30 s. */
  readonly window?:
    | { readonly calls?: number | undefined; readonly time?: Duration.Input | undefined; readonly consecutive?: never }
    | { readonly consecutive: number; readonly calls?: never; readonly time?: never }
    | undefined
  /** No verdict is reached on fewer calls. Default: 10. */
  readonly minimumCalls?: number | undefined
  /** Opens at this share of failures. Default: 0.5. */
  readonly failureRate?: number | undefined
  /** Opens when `rate` (default 0.5) of the calls take longer than `after`. Default: off. */
  readonly slowCall?: { readonly after: Duration.Input; readonly rate?: number | undefined } | undefined
  /** Trial calls to admit after the wait. Default: 3. */
  readonly probes?: number | undefined
  /** How long it stays open each time. Default: 5 s, doubling to 30 s until it closes, ±20%. */
  readonly openFor?: Duration.Input | Backoff.Options | Schedule.Schedule<unknown> | undefined
  /** A probe that runs this long reopens the breaker. Default: the larger of 30 s and the timeout. */
  readonly probeTimeout?: Duration.Input | undefined
  /** Default: `"Closed"`. */
  readonly initialState?: "Closed" | "ForcedOpen" | "Disabled" | "MetricsOnly" | undefined
}

export interface BulkheadOptions {
  /** `"adaptive"` finds the limit from latency, timeouts and overload. Default: 25. */
  readonly maxConcurrent?: number | "adaptive" | undefined
  /** Bounds for an adaptive limit. Defaults: 1, 1,000 and 10,000. */
  readonly minLimit?: number | undefined
  readonly initialLimit?: number | undefined
  readonly maxLimit?: number | undefined
  /** How long a call may wait for a permit. Default: not at all; if adaptive, the timeout, up to 5 s. */
  readonly maxWait?: Duration.Input | undefined
  /** How many calls may wait. Default: 100; if adaptive, 10,000. */
  readonly maxQueue?: number | undefined
  /** Under a standing backlog, `"adaptive"` serves the newest first and keeps waits short. Default: as the limit is. */
  readonly queue?: "fifo" | "adaptive" | undefined
  /** The most permits that one tenant may hold, even if others are free. Default: no cap. */
  readonly maxPerTenant?: number | undefined
  /** A tenant's share of the time is in proportion to its `weight`, 1 by default. `maxConcurrent` is its own cap. */
  readonly tenants?:
    | Readonly<Record<string, { readonly weight?: number | undefined; readonly maxConcurrent?: number | undefined }>>
    | undefined
}

export interface HedgeOptions {
  /** How long an attempt runs before another starts beside it. Default: the observed p95. */
  readonly after?: Duration.Input | undefined
  /** Default: 2. */
  readonly maxHedges?: number | undefined
}

export interface ThrottleOptions {
  /** Sends at most this many times what the dependency has been accepting. Default: 2. */
  readonly factor?: number | undefined
  /** How long it remembers. Default: 3 s. */
  readonly window?: Duration.Input | undefined
}

export interface Rate {
  /** At most this much cost starts in any span of `per`. A call costs 1 unless it says otherwise. */
  readonly limit: number
  readonly per: Duration.Input
  /** Makes it a token bucket of this size, refilled at `limit` per `per`. */
  readonly burst?: number | undefined
}

export interface RateLimiterOptions extends Rate {
  /** How long a call may wait for its turn. Default: not at all. */
  readonly maxWait?: Duration.Input | undefined
  /** How many calls may wait, per key. Default: 10,000. */
  readonly maxQueue?: number | undefined
  /** Further limits, by name. A call is charged to all or to none. `acrossKeys` makes one count every key together. */
  readonly also?: Readonly<Record<string, Rate & { readonly acrossKeys?: boolean | undefined }>> | undefined
}

export interface TimeOptions {
  /** For each attempt. Default: 10 s. `false` turns it off. */
  readonly timeout?: Duration.Input | false | undefined
  /** For the whole call. An inherited deadline applies whether or not this is set. */
  readonly deadline?: Duration.Input | undefined
}

export interface CallOptions {
  /** Picks a copy of the state: a host, a tenant, an operation. */
  readonly key?: string | undefined
  /** Overrides the policy's `idempotent` for this call. */
  readonly idempotent?: boolean | undefined
  /** What each attempt takes from the rate limit. Default: 1. */
  readonly cost?: number | undefined
  /** In place of the fiber's, which `Priority.set` and `Tenant.set` give. */
  readonly priority?: Priority | undefined
  readonly tenant?: string | undefined
}
