import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { nowOf } from "../../extend/Pattern.ts"
import type { Limiter } from "./Limiter.ts"
import { RateLimitState } from "./RateLimitState.ts"
import { type Quota, quotaOf, type RateLimitSnapshot } from "./snapshot.ts"

const quotasOf = (limiter: Limiter, key: string | undefined, now: number): ReadonlyArray<Quota> => {
  const own = limiter.states.peek(key) ?? new RateLimitState(key, limiter.limits(false))
  return [...own.meters, ...limiter.common.meters].map((meter) => quotaOf(meter, now))
}

export interface Controls {
  readonly snapshot: Effect.Effect<RateLimitSnapshot>
  /** Charges nothing. The main limit comes first. */
  readonly quotas: (key?: string) => Effect.Effect<ReadonlyArray<Quota>>
}

export const controlsOf = (limiter: Limiter): Controls => ({
  snapshot: Effect.map(Clock.Clock, (clock) => limiter.snapshot(nowOf(clock))),
  quotas: (key) =>
    Effect.clockWith((clock) => limiter.standIn?.quotas(key) ?? Effect.succeed(quotasOf(limiter, key, nowOf(clock))))
})
