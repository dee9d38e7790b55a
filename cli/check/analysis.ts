// What a policy's settings add up to at worst. Times are milliseconds, and rates are per second.
import type { BackoffSettings } from "../../layers/config/catalog.ts"
import type { Settings } from "../../layers/config/internals.ts"

export interface Traffic {
  readonly rps: number | undefined
  /** How long the dependency usually takes. */
  readonly latency: number | undefined
}

/** The longest that the first `count` waits can be in all. */
export const longestWaits = ({ initial, factor, max, jitter, spread }: BackoffSettings, count: number): number => {
  const [first, growth] =
    jitter === "decorrelated" ? [initial * 3, 3] : [initial * (jitter === "proportional" ? 1 + spread : 1), factor]
  if (count === 0 || first === 0) return 0
  if (growth === 1 || first >= max) return count * Math.min(first, max)
  const growing = Math.min(count, Math.ceil(Math.log(max / first) / Math.log(growth)))
  return (first * (growth ** growing - 1)) / (growth - 1) + (growing < count ? (count - growing) * max : 0)
}

interface WorstCase {
  readonly attempts: number
  /** How long one attempt can wait for a permit and for its turn. */
  readonly queueing: number
  /** How much later than an attempt its last hedge can start. */
  readonly hedging: number
  readonly backoff: number
  /** How long the call takes if nothing but its attempts' timeouts ends it. */
  readonly uncut: number
  readonly duration: number
  /** Requests that one call can send. */
  readonly loadOfOne: number
  /** Requests for each call while everything fails, once the budget's reserve is spent. */
  readonly sustainedLoad: number
}

export const worstCase = (settings: Settings): WorstCase => {
  const { retry, hedge, budget, bulkhead, rateLimit, timeout, deadline } = settings
  const attempts = retry?.maxAttempts ?? 1
  const waitIn = (queue: typeof bulkhead | typeof rateLimit): number =>
    queue && queue.maxQueue > 0 ? queue.maxWait : 0
  const queueing = waitIn(bulkhead) + waitIn(rateLimit)
  const backoff = retry?.backoff ? longestWaits(retry.backoff, attempts - 1) : 0
  // A hedge starts only beside a running attempt. The observed p95 can be anything below the timeout.
  const hedges = hedge && (hedge.after ?? 0) < timeout ? hedge.maxHedges : 0
  const hedging = hedges > 0 ? hedges * (hedge?.after ?? timeout) : 0
  const uncut = attempts * (queueing + hedging + timeout) + backoff
  const loadOfOne = attempts * (1 + hedges)
  return {
    attempts,
    queueing,
    hedging,
    backoff,
    uncut,
    duration: Math.min(deadline, uncut),
    loadOfOne,
    sustainedLoad: Math.min(loadOfOne, budget ? 1 + budget.ratio : Infinity)
  }
}

type LimitSettings = NonNullable<Settings["rateLimit"]>["limits"][number]

const rateOf = ({ limit, per }: LimitSettings): number => (limit * 1_000) / per

/** The most that the rate limits let through for one key, in the long run. */
export const admittedRate = ({ rateLimit }: Settings): number => Math.min(...(rateLimit?.limits ?? []).map(rateOf))

/** The most that they let through for one key in any span of this length. */
export const admittedWithin = ({ rateLimit }: Settings, span: number): number =>
  Math.min(
    ...(rateLimit?.limits ?? []).map(({ limit, per, burst }) =>
      burst === undefined ? limit * Math.ceil(span / per) : burst + (limit * span) / per
    )
  )

/** Little's law: as many are in flight as arrive in the time that one takes. */
export const inFlight = (rate: number, millis: number): number => Math.ceil((rate * millis) / 1_000 - 1e-9)
