import * as Effect from "effect/Effect"
import type { BulkheadFull } from "../../Errors.ts"
import type { Call } from "../engine/Call.ts"
import { Waiter } from "../engine/Waiter.ts"
import type { Compartment } from "./Compartment.ts"
import type { Lane } from "./Lane.ts"
import type { Permit } from "./Permit.ts"
import type { Share } from "./Share.ts"

/** A call's place in a bulkhead's queue. */
export class Seat extends Waiter {
  /** Set once it has one, which it must give back even if it never runs. */
  permit: Permit | undefined = undefined
  private readonly bulkhead: Compartment
  private readonly lane: Lane
  private readonly share: Share
  private wayOut: (() => void) | undefined

  constructor(bulkhead: Compartment, lane: Lane, share: Share, call: Call) {
    super(call, bulkhead.settings.maxWait)
    this.bulkhead = bulkhead
    this.lane = lane
    this.share = share
    this.wayOut = lane.sharesOrNew().room.join(this, share, call.rank)
  }

  admit(): void {
    this.leave()
    this.share.inFlight++
    this.permit = this.lane.grant(this.call, this.share)
    this.conclude(Effect.void)
  }

  turnAway(reason: BulkheadFull["reason"]): void {
    this.leave()
    this.conclude(this.refusal(reason))
  }

  fire(): void {
    this.leave()
    const { call } = this
    const late = this.boundByDeadline && call.host.timed
    this.concludeNow(late ? call.host.refuseLate(call) : this.refusal("WaitedTooLong"))
  }

  interrupt(): void {
    this.leave()
    this.conclude(Effect.interrupt)
  }

  /** However the call ended. */
  vacate(): void {
    if (this.wayOut === undefined) return
    this.leave()
    this.abandon()
  }

  private refusal(reason: BulkheadFull["reason"]): Effect.Effect<never, unknown> {
    return this.bulkhead.refuse(this.call, this.share.atCap ? "TenantAtCap" : reason)
  }

  private leave(): void {
    this.wayOut?.()
    this.wayOut = undefined
    this.call.tick()
    this.bulkhead.counts.waited++
    this.bulkhead.counts.waitedMillis += this.call.now() - this.since
  }
}
