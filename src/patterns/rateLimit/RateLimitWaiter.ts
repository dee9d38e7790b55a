import * as Effect from "effect/Effect"
import { type Call, type Refusal, type Result, Waiter } from "../../extend/Pattern.ts"
import type { Place } from "../../internal/collections/Line.ts"
import type { RateLimitSettings } from "./options.ts"
import type { Queued, RateLimitState } from "./RateLimitState.ts"

interface Owner {
  readonly settings: RateLimitSettings
  refuseSpent(call: Call, state: RateLimitState, cost: number): Refusal
  serve(state: RateLimitState, call: Call): void
  finish(state: RateLimitState, result: Result, cost: number, chargedAt: number | undefined): void
}

/** A call that waits for a rate limit: first in its key's queue and then, from the head of that, in the common one. */
export class RateLimitWaiter extends Waiter implements Queued {
  readonly cost: number
  readonly state: RateLimitState
  private chargedAt: number | undefined = undefined
  private readonly owner: Owner
  private places: Array<readonly [RateLimitState, Place<Queued>]> = []

  constructor(owner: Owner, state: RateLimitState, call: Call, cost: number) {
    super(call, owner.settings.maxWait)
    this.owner = owner
    this.state = state
    this.cost = cost
    this.join(state)
  }

  get inCommonQueue(): boolean {
    return this.places.length > 1
  }

  join(state: RateLimitState): void {
    state.queuedCost += this.cost
    this.places.push([state, state.queue.join(this)])
  }

  admit(now: number): void {
    this.chargedAt = now
    this.resume(Effect.undefined)
  }

  override leave(result: Result): undefined {
    const { waiting } = this
    super.leave()
    if (waiting) {
      // The queue has a timer of its own, which goes only now.
      this.owner.serve(this.state, this.call)
      this.call.timers.stopIfIdle()
    }
    this.owner.finish(this.state, result, this.cost, this.chargedAt)
  }

  /** The wait was longer than foreseen, as it can be with mixed costs, a common limit or new settings. */
  protected expired(): Refusal {
    const refusal = this.owner.refuseSpent(this.call, this.state, this.cost)
    this.owner.serve(this.state, this.call)
    return refusal
  }

  protected dequeue(): void {
    for (const [state, place] of this.places) {
      state.queue.leave(place)
      state.queuedCost = state.queue.size === 0 ? 0 : state.queuedCost - this.cost
    }
    this.places = []
  }
}
