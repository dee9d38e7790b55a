import * as Effect from "effect/Effect"
import type { BulkheadFull } from "../../Errors.ts"
import type { Place } from "../collections/Line.ts"
import type { Call } from "../engine/Call.ts"
import { Waiter } from "../engine/Waiter.ts"
import type { Compartment } from "./Compartment.ts"
import type { Lane } from "./Lane.ts"

/** A call's place in a bulkhead's queue. */
export class Seat extends Waiter {
  /** Whether it has been given a permit, which it must give back even if it never runs. */
  admitted = false
  private readonly bulkhead: Compartment
  private readonly lane: Lane
  private place: Place<Seat> | undefined

  constructor(bulkhead: Compartment, lane: Lane, call: Call) {
    super(call, bulkhead.settings.maxWait)
    this.bulkhead = bulkhead
    this.lane = lane
    this.place = lane.queue.join(this)
  }

  admit(): void {
    this.leave()
    this.admitted = true
    this.lane.inFlight++
    this.conclude(Effect.void)
  }

  fire(): void {
    this.leave()
    const { call } = this
    this.concludeNow(
      this.boundByDeadline && call.host.timed ? call.host.refuseLate(call) : this.refusal("WaitedTooLong")
    )
  }

  interrupt(): void {
    this.leave()
    this.conclude(Effect.interrupt)
  }

  /** However the call ended. */
  vacate(): void {
    if (this.place === undefined) return
    this.leave()
    this.abandon()
  }

  private refusal(reason: BulkheadFull["reason"]): Effect.Effect<never, unknown> {
    return this.bulkhead.refuse(this.call, reason)
  }

  private leave(): void {
    if (this.place === undefined) return
    this.lane.queue.leave(this.place)
    this.place = undefined
    this.call.tick()
    this.bulkhead.counts.waited++
    this.bulkhead.counts.waitedMillis += this.call.now() - this.since
  }
}
