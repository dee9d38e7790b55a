import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { BulkheadFull } from "../../Errors.ts"
import { KeyTable } from "../collections/KeyTable.ts"
import type { Call, Host } from "../engine/Call.ts"
import { Pattern } from "../engine/Pattern.ts"
import type { AnyEffect, Run } from "../engine/Stage.ts"
import { makeError, RejectionCache } from "../errors.ts"
import type { BulkheadSettings } from "../options/settings.ts"
import { Lane } from "./Lane.ts"
import { Seat } from "./Seat.ts"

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
  private readonly rejections = new RejectionCache((policy, reason: BulkheadFull["reason"]) =>
    makeError(BulkheadFull, { _tag: "BulkheadFull", policy, reason })
  )

  constructor(owner: Host, settings: BulkheadSettings) {
    super(owner)
    this.settings = settings
    this.lanes = new KeyTable(owner.settings.maxKeys, (key) => new Lane(key, this.settings.maxConcurrent))
  }

  protected run(call: Call, next: Run): AnyEffect {
    const lane = this.lanes.acquire(this.keyOf(call), call)
    if (lane === undefined) return this.refuse(call, "TooManyKeys")
    if (lane.queue.size > 0) return this.enqueue(lane, call, next)
    return Effect.flatMap(lane.tryTake, (taken) => {
      if (!taken) return this.enqueue(lane, call, next)
      lane.inFlight++
      return this.holding(call, () => this.release(lane), next)
    })
  }

  refuse(call: Call, reason: BulkheadFull["reason"]): Effect.Effect<never, unknown> {
    this.counts.refused++
    return call.refuse(this.rejections.get(call.host.name, reason))
  }

  tune(settings: BulkheadSettings): Effect.Effect<void> {
    this.settings = settings
    this.lanes.maxKeys = this.owner.settings.maxKeys
    return Effect.forEach(this.lanes.all(), (lane) => lane.resize(this.settings.maxConcurrent), { discard: true })
  }

  /** Interrupts the calls of this host that are waiting, or everyone's if it is the owner. */
  dismiss(host: Host): void {
    for (const lane of this.lanes.all()) {
      for (const seat of lane.queue.toArray()) if (host === this.owner || seat.call.host === host) seat.interrupt()
    }
  }

  private enqueue(lane: Lane, call: Call, next: Run): AnyEffect {
    const { maxWait, maxQueue } = this.settings
    const closed = this.owner.closed || call.host.closed
    if (closed || maxWait === 0 || lane.queue.size >= maxQueue) {
      this.lanes.release(lane)
      if (closed) return Effect.interrupt
      return this.refuse(call, maxWait === 0 || maxQueue === 0 ? "NoPermit" : "QueueFull")
    }
    const seat = new Seat(this, lane, call)
    const leave = (): Effect.Effect<void> => {
      seat.vacate()
      if (seat.admitted) return this.release(lane)
      this.lanes.release(lane)
      return Effect.void
    }
    // A permit may have come free between our finding none and our joining the queue.
    return this.holding(call, leave, () => Effect.flatMap(lane.serve, () => seat.thenRun(next)))
  }

  /** Runs `next`, and `giveBack` once the attempt has ended and its scope, if it has one, has closed. */
  private holding(call: Call, giveBack: () => Effect.Effect<void>, next: Run): AnyEffect {
    if (call.attemptScope === undefined) return Effect.onExitPrimitive(next(call), giveBack)
    const scope = call.attemptScope
    let owners = 2
    const letGo = (): Effect.Effect<void> => (--owners === 0 ? giveBack() : Effect.void)
    const finalizer = Effect.uninterruptible(Effect.suspend(letGo))
    const held = Effect.flatMap(Scope.addFinalizer(scope, finalizer), () => next(call))
    return Effect.onExitPrimitive(held, letGo)
  }

  private release(lane: Lane): Effect.Effect<void> {
    lane.inFlight--
    this.lanes.release(lane)
    return lane.giveBack
  }
}
