import * as Duration from "effect/Duration"
import { capacityOf, type Meter, wholeUnits } from "./meters.ts"
import type { RateLimitState } from "./RateLimitState.ts"

export interface RateLimitCounts {
  permitted: number
  refused: number
}

export interface RateLimitSnapshot extends Readonly<RateLimitCounts> {
  /** How much could start now, for the key that has least. */
  readonly available: number
  readonly waiting: number
  readonly keys: number
}

/** What one key has left of one limit. */
export interface Quota {
  readonly name: string
  readonly limit: number
  readonly per: Duration.Duration
  readonly remaining: number
  /** Until more is free than now. Zero if all of it is. */
  readonly resetsIn: Duration.Duration
}

export const quotaOf = (state: RateLimitState, meter: Meter, now: number): Quota => {
  const { name, limit, per } = meter.settings
  const remaining = wholeUnits(state.available(meter, now))
  const wait = state.waitOn(meter, Math.min(remaining + 1, capacityOf(meter.settings)), now)
  return { name, limit, per: Duration.millis(per), remaining, resetsIn: Duration.millis(Math.ceil(wait - 1e-6) || 0) }
}
