import * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import { capacityOf, type Meter } from "./meters.ts"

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

/** Where one key stands with one limit. */
export interface Quota {
  readonly name: string
  readonly limit: number
  readonly per: Duration.Duration
  readonly remaining: number
  /** Until more is free than now. Zero if all of it is. */
  readonly resetsIn: Duration.Duration
}

export const wholeUnits = (available: number): number => Math.max(0, Math.floor(available + 1e-9))

export const quotaOf = (meter: Meter, now: number): Quota => {
  const { name, limit, per } = meter.settings
  const remaining = wholeUnits(meter.available(now))
  const wait = meter.waitFor(Math.min(remaining + 1, capacityOf(meter.settings)), now)
  return { name, limit, per: Duration.millis(per), remaining, resetsIn: Duration.millis(Math.ceil(wait - 1e-6) || 0) }
}

/** Answers for a limiter whose limits are kept elsewhere. */
export interface StandIn {
  quotas(key: string | undefined): Effect.Effect<ReadonlyArray<Quota>>
  snapshot(now: number): RateLimitSnapshot
}
