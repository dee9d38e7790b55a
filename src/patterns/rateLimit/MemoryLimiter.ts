import * as Effect from "effect/Effect"
import type { Decision, RunningPolicy, Self } from "../../extend/Pattern.ts"
import type { Charge } from "./Charge.ts"
import { Limiter } from "./Limiter.ts"
import { type Meter, makeMeter, retune } from "./meters.ts"
import type { RateLimitSettings } from "./options.ts"
import { RateLimitWaiter } from "./RateLimitWaiter.ts"
import type { Quota, RateLimitSnapshot } from "./snapshot.ts"

/** Limits that are kept in this process. */
export class MemoryLimiter extends Limiter {
  /** Set while a Layer decides in this limiter's place. */
  replacement: Pick<Limiter, "quotas" | "snapshot" | "tune" | "close"> | undefined = undefined

  constructor(self: Self<RateLimitSettings>) {
    super(self, { make: makeMeter, tune: retune }, { permitted: 0, refused: 0 })
  }

  protected decide(charge: Charge): Decision | Effect.Effect<never> {
    const { state, cost, call } = charge
    const now = call.now()
    const wait = this.queue.waitFor(state, cost, now)
    if (wait === 0 && this.queue.isClear(state)) return this.take(charge, now)
    return this.turnAway(charge, wait) ?? this.enqueue(new RateLimitWaiter(charge, this))
  }

  admit(waiter: RateLimitWaiter, now: number): void {
    this.take(waiter.charge, now)
    waiter.resume(Effect.undefined)
  }

  protected adjust({ call, at = 0 }: Charge, meter: Meter, difference: number): void {
    if (difference > 0) meter.take(difference, call.now())
    else meter.refund(-difference, at)
  }

  override quotas(key: string | undefined, now: number): Effect.Effect<ReadonlyArray<Quota>> {
    return this.replacement?.quotas(key, now) ?? super.quotas(key, now)
  }

  override snapshot(now: number): RateLimitSnapshot {
    return this.replacement?.snapshot(now) ?? super.snapshot(now)
  }

  override tune(now: number): void {
    super.tune(now)
    this.replacement?.tune(now)
  }

  override close(policy: RunningPolicy): void {
    super.close(policy)
    this.replacement?.close(policy)
  }

  private take(charge: Charge, now: number): Charge {
    charge.state.take(charge.cost, now)
    this.common.take(charge.cost, now)
    charge.at = now
    charge.setRunning(true)
    return charge
  }
}
