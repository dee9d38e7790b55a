import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { AdaptiveLimit } from "../adaptive/AdaptiveLimit.ts"
import { KeyedState } from "../collections/KeyTable.ts"
import type { AnyExit, Call } from "../engine/Call.ts"
import { normalRank } from "../standing.ts"
import type { Compartment } from "./Compartment.ts"
import { type Permit, plainPermit, sampleOf } from "./Permit.ts"
import { pickSeat } from "./queueing.ts"
import type { Seat } from "./Seat.ts"
import type { Share } from "./Share.ts"
import { Shares } from "./Shares.ts"

/** With no queue to order, each higher priority that has called this recently keeps a tenth of the permits free. */
const reserveMillis = 10_000
const reserveShare = 0.1
/** Idle tenants remembered for each key. At `maxKeys` apiece, the bound would be its square. */
const tenantsPerKey = 32

/**
 * The permits and the queue of one key. Nobody blocks on the Semaphore, whose own queue has no bound, length or
 * priorities: waiters stand in ours, and a newcomer tries for a permit only when none of them could take it.
 *
 * A permit that comes back is kept at hand for the next call, so a steady load runs none of the Semaphore's Effects.
 */
export class Lane extends KeyedState {
  limit: number
  inFlight = 0
  adaptive: AdaptiveLimit | undefined
  /** Made when first needed: for a tenant, or a call that has to wait. */
  shares: Shares | undefined = undefined
  private readonly bulkhead: Compartment
  private readonly permits: Semaphore.Semaphore
  /** Permits that have been taken from the Semaphore and are not in use. */
  private atHand = 0
  /** When each rank last called. Made when the first call that is not of normal priority arrives. */
  private calledAt: Array<number> | undefined = undefined

  constructor(bulkhead: Compartment, key: string | undefined) {
    super(key)
    const { maxConcurrent, adaptive } = bulkhead.settings
    this.bulkhead = bulkhead
    this.adaptive = adaptive && new AdaptiveLimit(adaptive)
    this.limit = this.adaptive?.limit ?? maxConcurrent
    this.permits = Semaphore.makeUnsafe(this.limit)
  }

  // These two are made when asked for, which a steady load never does: kept, they would add much to every idle key.
  get tryTake(): Effect.Effect<boolean> {
    return this.permits.takeIfAvailable(1)
  }

  /** Hands free permits to waiters. Run it, uninterruptibly, after anything that adds either. */
  get serve(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.handOut()
      return this.contended ? Effect.flatMap(this.tryTake, (taken) => this.serveWith(taken)) : Effect.void
    })
  }

  get queued(): number {
    return this.shares?.room.size ?? 0
  }

  /** Whether some waiter could take a permit. */
  get contended(): boolean {
    return this.shares !== undefined && this.shares.room.size > 0 && this.shares.room.next !== undefined
  }

  /** The unit of the adaptive queue's times. Undefined for a first-come queue. */
  get usualLatency(): number | undefined {
    if (this.bulkhead.settings.queue === "fifo") return undefined
    return this.adaptive ? this.adaptive.baseline || undefined : this.shares?.demand.typicalHold
  }

  keepUntil(): number {
    return 0
  }

  sharesOrNew(): Shares {
    this.shares ??= new Shares(this.bulkhead.settings, this.tenantsToRemember)
    return this.shares
  }

  /** Whether the permits that are left are being kept for higher priorities. */
  reservedAbove(call: Call): boolean {
    const { rank } = call
    if (this.calledAt === undefined && rank === normalRank) return false
    // Until now every call was normal.
    this.calledAt ??= this.inFlight > 0 ? [Number.NaN, Number.NaN, call.now()] : []
    const now = call.now()
    this.calledAt[rank] = now
    let above = 0
    for (let higher = 0; higher < rank; higher++) if (now - (this.calledAt[higher] as number) < reserveMillis) above++
    return this.inFlight >= Math.max(1, this.limit - Math.ceil(this.limit * reserveShare * above))
  }

  /** Takes a permit that is at hand, if there is one. Otherwise `tryTake` may still find one. */
  takeAtHand(): boolean {
    if (this.atHand === 0 || this.inFlight >= this.limit) return false
    this.atHand--
    return true
  }

  /** Records that a call has taken a permit. */
  grant(call: Call, share: Share | undefined): Permit {
    this.inFlight++
    if (share === undefined && this.adaptive === undefined) return plainPermit
    const since = call.now()
    const charged = share ? this.sharesOrNew().charge(share, call.rank) : 0
    const demand = this.adaptive && this.shares?.demand
    if (demand?.shifted()) this.adaptive?.relearn(since)
    // A lower limit squeezes only the greedy. Sampling everyone would change the mix, and pass that off as latency.
    if (share && demand?.isModest(share)) {
      return { since, size: charged / demand.holdOf(demand.greediest), share, charged, round: undefined }
    }
    return { since, size: 1, share, charged, round: this.adaptive?.start(since, this.inFlight, this.contended) }
  }

  /** Tells the adaptive limit how the attempt went. Returns the resizing, if that is due. */
  observe(permit: Permit, call: Call, exit: AnyExit, arrivedAt: number): Effect.Effect<void> | undefined {
    const { adaptive } = this
    if (adaptive === undefined || permit === plainPermit) return undefined
    call.outcomeOf(exit)
    const now = call.now()
    const overdue = adaptive.baseline === 0 ? undefined : now - arrivedAt > 2 * permit.size * adaptive.baseline
    if (adaptive.wary) adaptive.clockOffset = call.clock.currentTimeMillisUnsafe() - now
    adaptive.end(permit, sampleOf(call, exit, overdue), now, this.inFlight, this.bulkhead.strained)
    return this.follow(call)
  }

  /** Run what it returns, uninterruptibly. */
  release({ share, charged, since }: Permit, call: Call): Effect.Effect<void> | undefined {
    this.inFlight--
    if (share) {
      share.inFlight--
      call.tick()
      this.shares?.settle(share, call.rank, charged, call.now() - since)
    }
    if (this.inFlight + this.atHand >= this.limit) return Effect.andThen(this.permits.release(1), this.serve)
    this.atHand++
    this.handOut()
    return this.contended && this.inFlight < this.limit ? this.serve : undefined
  }

  /** A call is done with this lane, whether or not it had a permit. */
  leave(share: Share | undefined): void {
    if (share) this.shares?.leave(share)
    this.bulkhead.lanes.release(this)
  }

  /** Applies the adaptive limit, if it has moved. */
  follow(call?: Call): Effect.Effect<void> | undefined {
    const { adaptive, key, limit: from } = this
    if (adaptive === undefined || adaptive.limit === from) return undefined
    const { name: policy, events } = this.bulkhead.owner
    const resized = this.resize(adaptive.limit)
    events.emit({ _tag: "LimitChanged", policy, key, from, to: adaptive.limit, reason: adaptive.reason }, call)
    return resized
  }

  tune(): Effect.Effect<void> {
    const { settings } = this.bulkhead
    this.shares?.tune(settings, this.tenantsToRemember)
    this.adaptive = settings.adaptive && (this.adaptive ?? new AdaptiveLimit(settings.adaptive))
    if (settings.adaptive) this.adaptive?.tune(settings.adaptive)
    return this.follow() ?? this.resize(this.adaptive?.limit ?? settings.maxConcurrent)
  }

  /** Running calls keep their permits. Under a lower limit, none starts until enough have ended. */
  private resize(limit: number): Effect.Effect<void> {
    this.limit = limit
    const surplus = Math.min(this.atHand, Math.max(0, this.inFlight + this.atHand - limit))
    this.atHand -= surplus
    return Effect.suspend(() => this.permits.resize(this.limit)).pipe(
      Effect.andThen(this.permits.release(surplus)),
      Effect.andThen(this.serve)
    )
  }

  private get tenantsToRemember(): number {
    return this.key === undefined ? this.bulkhead.lanes.maxKeys : tenantsPerKey
  }

  private handOut(): void {
    while (this.contended && this.takeAtHand()) this.nextSeat()?.admit()
  }

  private serveWith(taken: boolean): Effect.Effect<void> {
    if (!taken) return Effect.void
    this.atHand++
    return this.serve
  }

  private nextSeat(): Seat | undefined {
    const backlog = this.shares?.room.next
    const oldest = backlog?.seats.first
    if (backlog === undefined || oldest === undefined) return undefined
    backlog.noteAdmission()
    const latency = this.adaptive?.wary === false ? undefined : this.usualLatency
    if (latency === undefined) return oldest
    oldest.call.tick()
    return pickSeat(backlog, oldest.call.now(), latency)
  }
}
