import { type Guard, type Refusal, type Result, Waiter } from "../../extend/Pattern.ts"
import type { Charge } from "./Charge.ts"
import type { Meter } from "./meters.ts"

export type Answer = Refusal | Guard | undefined

export interface Refuser<M extends Meter> {
  refuseSpent(charge: Charge<M>): Refusal
}

/** A call that waits: in the queue for room, or for the answer of a shared store. */
export class RateLimitWaiter<M extends Meter = Meter> extends Waiter<Answer> {
  readonly needsNesting = false
  readonly charge: Charge<M>
  /** When its `maxWait` ends, once it has joined the queue. */
  waitsUntil: number | undefined = undefined
  /** How often other processes have taken the room that it was about to get. */
  racesLost = 0
  private inQueue = false
  private remove: (() => void) | undefined = undefined
  private readonly limiter: Refuser<M>

  constructor(charge: Charge<M>, limiter: Refuser<M>) {
    super(charge.call, Number.POSITIVE_INFINITY)
    this.charge = charge
    this.limiter = limiter
  }

  /** Leaves the list that it is in, for one that `remove` takes it out of. Only the queue counts towards `maxWait`. */
  moveTo(place: "queue" | "store", remove?: () => void): void {
    this.dequeue()
    this.remove = remove
    this.inQueue = place === "queue"
    this.giveUpAt((this.inQueue ? this.waitsUntil : undefined) ?? Number.POSITIVE_INFINITY)
  }

  observe(result: Result): void {
    this.charge.observe(result)
  }

  override leave(): undefined {
    super.leave()
    this.charge.leave()
  }

  override fire(now: number): void {
    // A standalone limiter has no error for a deadline that passes during a round trip. Whoever set it enforces it.
    if (this.inQueue || this.call.policy.timed) super.fire(now)
  }

  protected expired(): Refusal {
    return this.inQueue ? this.limiter.refuseSpent(this.charge) : this.call.refuseLate()
  }

  dequeue(): void {
    const { remove } = this
    this.remove = undefined
    remove?.()
  }
}
