import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { nowOf } from "../../extend/Pattern.ts"
import type { Limiter } from "./Limiter.ts"
import type { Quota, RateLimitSnapshot } from "./snapshot.ts"

export interface Controls {
  readonly snapshot: Effect.Effect<RateLimitSnapshot>
  /** Charges nothing. The main limit comes first. */
  readonly quotas: (key?: string) => Effect.Effect<ReadonlyArray<Quota>>
}

export const controlsOf = (limiter: Limiter): Controls => ({
  snapshot: Effect.map(Clock.Clock, (clock) => limiter.snapshot(nowOf(clock))),
  quotas: (key) => Effect.clockWith((clock) => limiter.quotas(key, nowOf(clock)))
})
