import * as Effect from "effect/Effect"
import type { Place } from "../collections/Line.ts"
import type { Call } from "../engine/Call.ts"
import { Waiter } from "../engine/Waiter.ts"
import type { Gate } from "./Gate.ts"
import type { Limiter } from "./Limiter.ts"

/** A call that waits for a rate limiter: first in its key's queue and then, from the head of that, in the common one. */
export class Turn extends Waiter {
  readonly cost: number
  readonly gate: Gate
  /** When it was charged, once it has been. */
  chargedAt: number | undefined = undefined
  private readonly limiter: Limiter
  private places: Array<readonly [Gate, Place<Turn>]> = []

  constructor(limiter: Limiter, gate: Gate, call: Call, cost: number) {
    super(call, limiter.settings.maxWait)
    this.limiter = limiter
    this.gate = gate
    this.cost = cost
    this.join(gate)
  }

  get inCommonQueue(): boolean {
    return this.places.length > 1
  }

  join(gate: Gate): void {
    gate.queuedCost += this.cost
    this.places.push([gate, gate.queue.join(this)])
  }

  admit(now: number): void {
    this.chargedAt = now
    this.dismiss(Effect.void)
  }

  dismiss(verdict: Effect.Effect<void, unknown>): void {
    this.leave()
    this.conclude(verdict)
  }

  /** The wait was longer than foreseen, as it can be with mixed costs, a common limit or new settings. */
  fire(): void {
    this.leave()
    this.call.tick()
    const refusal = this.limiter.refuseSpent(this.call, this.gate, this.cost)
    this.limiter.serve(this.gate, this.call)
    this.concludeNow(refusal)
  }

  /** However the call ended. */
  vacate(): void {
    if (this.places.length === 0) return
    this.leave()
    this.limiter.serve(this.gate, this.call)
    this.abandon()
  }

  private leave(): void {
    for (const [gate, place] of this.places) {
      gate.queue.leave(place)
      gate.queuedCost = gate.queue.size === 0 ? 0 : gate.queuedCost - this.cost
    }
    this.places = []
  }
}
