// The core's options, restated with no Effect type. test/layers/promise/types.test.ts keeps the two alike.

/** Milliseconds, or text such as `"800ms"` or `"1.5 seconds"`. */
export type Time = number | string

export type Priority = "critical" | "high" | "normal" | "low"

export type Outcome = "success" | "ignored" | "conflict" | "transient" | "overloaded" | "unsent" | "exhausted" | "fatal"

type Optional<Fields> = { readonly [Name in keyof Fields]?: Fields[Name] | undefined }

/** Declared as a method so that its parameter may be annotated more narrowly. */
type Callback<Input, Result> = { call(input: Input): Result }["call"]

export type BackoffOptions = Optional<{
  initial: Time
  factor: number
  max: Time
  jitter: "full" | "equal" | "proportional" | "decorrelated" | "none"
  /** For proportional jitter, as a fraction. */
  spread: number
}>

export type RetryOptions = Optional<{
  /** Attempts in all, the first included. Default: 3. */
  maxAttempts: number
  /** Default: from 200 ms, doubling to 5 s, with full jitter. */
  backoff: BackoffOptions
  /** Decides, in place of the outcome, whether to retry. It sees values too. Idempotency still applies. */
  when: Callback<PromiseSettledResult<unknown>, boolean | undefined>
  /** A failure that asks for a longer wait is not retried. Default: 60 s. */
  maxRetryAfter: Time
}>

export type CircuitBreakerOptions = Optional<{
  /** Which calls are judged. Default: the last 100, none older than 30 s. */
  window: Optional<{ calls: number; time: Time }> | { readonly consecutive: number }
  /** No verdict is reached on fewer calls. Default: 10. */
  minimumCalls: number
  /** Opens at this share of failures. Default: 0.5. */
  failureRate: number
  slowCall: { readonly after: Time; readonly rate?: number | undefined } | false
  /** Trial calls to admit after the wait. Default: 3. */
  probes: number
  /** The share of calls that go through while it is open. Any success then closes it. Default: 0. */
  trickle: number
  /** It closes if no call has come for this long, once its wait is over. Default: never. */
  forgetAfter: Time
  /** Default: 5 s, doubling to 30 s until it closes. */
  openFor: Time | BackoffOptions
  probeTimeout: Time
  initialState: "Closed" | "ForcedOpen" | "Disabled" | "MetricsOnly"
}>

export type BulkheadOptions = Optional<{
  /** Default: 25. */
  maxConcurrent: number | "adaptive"
  minLimit: number
  initialLimit: number
  maxLimit: number
  /** How long a call may wait for a permit. Default: not at all, unless the limit is adaptive. */
  maxWait: Time
  maxQueue: number
  queue: "fifo" | "adaptive"
  maxPerTenant: number
  tenants: Readonly<Record<string, Optional<{ weight: number; maxConcurrent: number }>>>
}>

export interface Rate {
  readonly limit: number
  readonly per: Time
  /** Makes it a token bucket of this size. */
  readonly burst?: number | undefined
}

export interface RateLimitOptions extends Rate {
  /** How long a call may wait for its turn. Default: not at all. */
  readonly maxWait?: Time | undefined
  readonly maxQueue?: number | undefined
  /** Further limits, by name. A call is charged to all or to none. */
  readonly also?: Readonly<Record<string, Rate & Optional<{ acrossKeys: boolean }>>> | undefined
}

/** All that a preset can hold. */
export type PatternOptions = Optional<{
  /** Whether running the call twice does no harm. Required with `retry` or `hedge`. */
  idempotent: boolean
  /** For each attempt. Default: 10 s. */
  timeout: Time | false
  /** For the whole call. An inherited deadline applies whether or not this is set. */
  deadline: Time
  retry: RetryOptions
  /** Starts another attempt beside a slow one, if the call is idempotent. */
  hedge: Optional<{ after: Time; maxHedges: number }> | false
  /** Stops sending calls that an overloaded dependency would only refuse. */
  throttle: Optional<{ factor: number; window: Time }> | false
  /** Holds calls to the pace that the dependency's quota allows, as the `batch` preset does. */
  pacing: Optional<{ giveUpAfter: Time; maxPause: Time; maxQueue: number }> | false
  /** Caps retries and hedges together. Default: 20% of recent calls, plus a reserve of 10. */
  budget: Optional<{ ratio: number; reserve: number }> | false
  circuitBreaker: CircuitBreakerOptions
  bulkhead: BulkheadOptions
  rateLimit: RateLimitOptions
  /** `"retry-outside"` makes the breaker count every attempt. */
  order: "retry-inside" | "retry-outside"
  /** Business errors, by predicate or `_tag`. They show a healthy dependency, and are not retried. */
  expected: Callback<unknown, boolean> | ReadonlyArray<string>
  /** Overrides the outcome of an attempt. Return `undefined` for the default. */
  classify: Callback<PromiseSettledResult<unknown>, Outcome | undefined>
  /** How many keys each pattern keeps state for. Default: 10,000. */
  maxKeys: number
  /** Further patterns, made with `effect-resilience/extend`. */
  patterns: ReadonlyArray<{ readonly definition: object }>
}>

export type FetchOptions = Optional<{
  /** Gives each origin, or each key that the function returns, its own breaker and limits. Default: one state. */
  key: "origin" | ((request: { readonly url: string; readonly method: string }) => string | undefined)
  /** `true` says that even a POST is safe to repeat. Default: only one with an `Idempotency-Key` is. */
  idempotent: boolean
  /** Gives each POST or PATCH an `Idempotency-Key`, so that it is retried. Only for a server that honours it. */
  idempotencyKey: "generate"
  /** Tells the server how long it has, in `x-timeout-ms`, and the priority. */
  sendDeadline: boolean | Optional<{ margin: Time }>
  /** For streams and long downloads: the timeout ends at the headers, and the body fails after a silence this long. */
  idleTimeout: Time
}>

/** Those that only the Promise entry has. */
export type PromiseOptions = Optional<{
  /** The longest that work which ignores its aborted signal keeps its bulkhead permit. Default: 30 s. */
  holdAbandonedFor: Time
  fetch: FetchOptions
}>

export interface PolicyOptions extends PatternOptions, PromiseOptions {
  readonly name: string
}

export interface BalancerOptions<Target> extends PolicyOptions {
  readonly targets: ReadonlyArray<Target>
  /** They take calls only while the others cannot. */
  readonly standby?: ReadonlyArray<Target> | undefined
  /** Names a target in snapshots, metrics and events. Default: its origin, name or address, with no credential. */
  readonly label?: ((target: NoInfer<Target>) => string) | undefined
  /** How outliers are ejected and brought back. */
  readonly balancer?: Optional<{ ejectFor: Time; maxEjectFor: Time; slowStart: Time }> | undefined
}

export type MetricsOptions = Optional<{
  /** What every metric's name starts with. Default: `"resilience"`. */
  prefix: string
  /** The upper bounds of the duration histograms' buckets. */
  buckets: ReadonlyArray<Time>
  maxPolicies: number
  /** Whether to log transitions and fallbacks to the console. Default: `false`. */
  logs: boolean
}>

export interface RedisOptions
  extends Optional<{
    /** For a `rediss://` URL: Node's TLS options, such as `ca`. */
    tls: object
    /** How many replicas must open a breaker for all to open. */
    quorum: number
    /** What rate limits do without Redis. Default: keep to this replica's share. */
    whenAway: "local" | "allow" | "deny"
    /** How long Redis may take to answer before it counts as away. */
    timeout: Time
    /** Starts every key. Services that must not share their limits each need their own. */
    prefix: string
    /** The names of policies that stay in this process. */
    except: ReadonlyArray<string>
  }> {
  /** `redis://USER:PASSWORD@HOST:PORT/DATABASE`. It needs the package `redis`. */
  readonly url: string
  /** How many processes share the limits. While Redis is away, each takes one part in this many. */
  readonly expectedReplicas: number
}

export type GroupOptions = Optional<{ metrics: MetricsOptions; redis: RedisOptions }>

export type CallOptions<Substitute = never, Value = unknown> = Optional<{
  /** Ends the call, which rejects with the signal's reason. */
  signal: AbortSignal | null
  /** Picks a copy of the state: a host, a tenant, an operation. */
  key: string
  /** Default: that of the enclosing call, or `"normal"`. */
  priority: Priority
  /** Default: that of the enclosing call. */
  tenant: string
  idempotent: boolean
  /** For each attempt, in place of the policy's. */
  timeout: Time
  /** Shortens the time for the whole call, and for those nested in it. */
  deadline: Time
  /** What each attempt takes from the rate limit, or from each limit by name. One that is left out is charged 1. */
  cost: number | Readonly<Record<string, number>>
  /** Settles `cost` when an attempt gives a value: the difference is given back, or becomes a debt. */
  actualCost: (value: Value) => number | Readonly<Record<string, number | undefined>> | undefined
  /** Overlapping calls with this key share one run. It needs `idempotent`. */
  coalesce: string | number
  /** Answers for our errors, and for yours that count against the dependency: a 503, but not a 404. */
  fallback: (error: unknown) => Substitute | PromiseLike<Substitute>
}>
