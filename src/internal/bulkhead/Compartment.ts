import * as Effect from "effect/Effect"
import { BulkheadFull } from "../../Errors.ts"
import { KeyTable } from "../collections/KeyTable.ts"
import type { Call, Host } from "../engine/Call.ts"
import { Pattern } from "../engine/Pattern.ts"
import type { AnyEffect, Run } from "../engine/Stage.ts"
import type { BulkheadSettings } from "../options/settings.ts"
import { makeError, RefusalCache } from "../raise.ts"
import { Holding } from "./Holding.ts"
import { Lane } from "./Lane.ts"
import { displacedSeat, staleSeat } from "./queueing.ts"
import { Seat } from "./Seat.ts"
import type { Share } from "./Share.ts"

export interface BulkheadCounts {
  refused: number
  /** Calls that have left the queue, and their total time in it. */
  waited: number
  waitedMillis: number
}

/** The bulkhead stage, over one lane per key. */
export class Compartment extends Pattern {
  settings: BulkheadSettings
  readonly counts: BulkheadCounts = { refused: 0, waited: 0, waitedMillis: 0 }
  readonly lanes: KeyTable<Lane>
  /** For a server: whether this process is itself overloaded. An adaptive limit falls for as long as it is. */
  strained: (() => boolean) | undefined = undefined
  private readonly refusals = new RefusalCache((policy, reason: BulkheadFull["reason"]) =>
    makeError(BulkheadFull, { _tag: "BulkheadFull", policy, reason })
  )

  constructor(owner: Host, settings: BulkheadSettings) {
    super(owner)
    this.settings = settings
    this.lanes = new KeyTable(owner.settings.maxKeys, (key) => new Lane(this, key))
  }

  protected run(call: Call, next: Run): AnyEffect {
    const lane = this.lanes.acquire(this.keyOf(call), call)
    if (lane === undefined) return this.refuse(call, "TooManyKeys")
    const share = (call.tenant === undefined ? lane.shares : lane.sharesOrNew())?.enter(call)
    const reserved = !this.queues && lane.reservedAbove(call)
    if (reserved || lane.contended || share?.atCap) return this.enqueue(lane, share, call, next)
    // Counted before the Semaphore answers, since another fiber may run in between and must see the cap.
    if (share) share.inFlight++
    if (lane.takeAtHand()) return new Holding(lane, share, call, lane.grant(call, share)).run(next)
    return Effect.flatMap(lane.tryTake, (taken) => {
      if (taken || lane.takeAtHand()) return new Holding(lane, share, call, lane.grant(call, share)).run(next)
      if (share) {
        share.inFlight--
        lane.shares?.room.reorder(share)
      }
      return this.enqueue(lane, share, call, next)
    })
  }

  /** Whether a hedge could start now without taking what another call needs. */
  hasSpare(call: Call): boolean {
    const lane = this.lanes.peek(this.keyOf(call))
    if (lane === undefined) return true
    if (lane.shares?.isAtCap(call) || (!this.queues && lane.reservedAbove(call))) return false
    return lane.inFlight < lane.limit && lane.queued === 0 && lane.adaptive?.congested !== true
  }

  refuse(call: Call, reason: BulkheadFull["reason"]): Effect.Effect<never, unknown> {
    this.counts.refused++
    return call.refuse(this.refusals.get(call.host.name, reason))
  }

  tune(settings: BulkheadSettings): Effect.Effect<void> {
    this.settings = settings
    this.lanes.maxKeys = this.owner.settings.maxKeys
    return Effect.forEach(this.lanes.all(), (lane) => lane.tune(), { discard: true })
  }

  /** Interrupts the calls of this host that are waiting, or everyone's if it is the owner. */
  dismiss(host: Host): void {
    for (const seat of this.lanes.all().flatMap((lane) => lane.shares?.room.seats() ?? [])) {
      if (host === this.owner || seat.call.host === host) seat.interrupt()
    }
  }

  private get queues(): boolean {
    return this.settings.maxWait > 0 && this.settings.maxQueue > 0
  }

  private enqueue(lane: Lane, entered: Share | undefined, call: Call, next: Run): AnyEffect {
    if (entered?.atCap !== true) lane.adaptive?.limited(call.now(), lane.shares?.room.outranksAny(call.rank) === true)
    const resized = lane.follow(call)
    const waiting = this.seat(lane, entered, call, next)
    return resized ? Effect.andThen(resized, waiting) : waiting
  }

  private seat(lane: Lane, entered: Share | undefined, call: Call, next: Run): AnyEffect {
    if (!this.queues && lane.inFlight < lane.limit && lane.reservedAbove(call))
      return this.turnAway(lane, entered, call, "Shed")
    if (!this.queues || call.speculative) return this.turnAway(lane, entered, call, "NoPermit")
    if (this.owner.closed || call.host.closed) {
      lane.leave(entered)
      return Effect.interrupt
    }
    const shares = lane.sharesOrNew()
    const share = entered ?? shares.enter(call)
    this.shedStale(lane, share, call)
    if (shares.room.size >= this.settings.maxQueue) {
      const displaced = displacedSeat(shares.room, call.rank, share.backlogs[call.rank])
      if (displaced === undefined) return this.turnAway(lane, share, call, "QueueFull")
      displaced.turnAway("Shed")
    }
    const seat = new Seat(this, lane, share, call)
    // A permit may have come free between our finding none and our joining the queue.
    return new Holding(lane, share, call, undefined, seat).run(() =>
      lane.inFlight < lane.limit ? Effect.flatMap(lane.serve, () => seat.thenRun(next)) : seat.thenRun(next)
    )
  }

  /** An adaptive limit that is still finding out whether the dependency is congested sheds nobody. */
  private shedStale(lane: Lane, share: Share, call: Call): void {
    const latency = lane.adaptive?.congested === false ? undefined : lane.usualLatency
    const { shares } = lane
    if (latency === undefined || shares === undefined) return
    const now = call.now()
    for (const backlog of [share.backlogs[call.rank], shares.room.mostExpendable]) {
      if (backlog === undefined) continue
      for (let seat = staleSeat(shares, backlog, now, latency); seat; seat = staleSeat(shares, backlog, now, latency)) {
        backlog.shedAt = now
        seat.turnAway("WaitedTooLong")
      }
    }
  }

  private turnAway(lane: Lane, share: Share | undefined, call: Call, reason: BulkheadFull["reason"]): AnyEffect {
    lane.leave(share)
    return this.refuse(call, share?.atCap ? "TenantAtCap" : reason)
  }
}
