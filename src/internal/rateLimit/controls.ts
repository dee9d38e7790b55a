import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { Call } from "../engine/Call.ts"
import { Gate } from "./Gate.ts"
import type { Limiter, RateLimitCounts } from "./Limiter.ts"
import { capacityOf, type Meter } from "./meters.ts"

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

export const rateLimitSnapshot = ({ gates, common, counts, standIn }: Limiter, now: number): RateLimitSnapshot => {
  if (standIn) return standIn.snapshot(now)
  let available = Number.POSITIVE_INFINITY
  let waiting = 0
  for (const gate of [common, ...gates.all()]) {
    if (gate !== common) waiting += gate.queue.size
    for (const meter of gate.meters) available = Math.min(available, meter.available(now))
  }
  return { ...counts, available: wholeUnits(available), waiting, keys: gates.size }
}

export const quotaOf = (meter: Meter, now: number): Quota => {
  const { name, limit, per } = meter.settings
  const remaining = wholeUnits(meter.available(now))
  const wait = meter.waitFor(Math.min(remaining + 1, capacityOf(meter.settings)), now)
  return { name, limit, per: Duration.millis(per), remaining, resetsIn: Duration.millis(Math.ceil(wait - 1e-6) || 0) }
}

const quotasOf = (limiter: Limiter, key: string | undefined, now: number): ReadonlyArray<Quota> => {
  const own = limiter.gates.peek(key) ?? new Gate(key, limiter.limits(false))
  return [...own.meters, ...limiter.common.meters].map((meter) => quotaOf(meter, now))
}

/** Answers for a limiter whose limits are kept elsewhere. */
export interface StandIn {
  quotas(key: string | undefined): Effect.Effect<ReadonlyArray<Quota>>
  snapshot(now: number): RateLimitSnapshot
  hasSpare(call: Call): boolean
}

export interface Controls {
  readonly snapshot: Effect.Effect<RateLimitSnapshot>
  /** Charges nothing. The main limit comes first. */
  readonly quotas: (key?: string) => Effect.Effect<ReadonlyArray<Quota>>
}

export const controlsOf = (limiter: Limiter): Controls => ({
  snapshot: Effect.map(Clock.Clock, (clock) => rateLimitSnapshot(limiter, nowOf(clock))),
  quotas: (key) =>
    Effect.clockWith((clock) => limiter.standIn?.quotas(key) ?? Effect.succeed(quotasOf(limiter, key, nowOf(clock))))
})
