import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"
import * as Semaphore from "effect/Semaphore"
import {
  type Call,
  KeyedState,
  type KeyTable,
  makeTimer,
  type Result,
  type RunningPolicy,
  type Timer
} from "../../extend/Pattern.ts"
import { normalRank } from "../../internal/caller.ts"
import { AdaptiveLimit } from "./adaptive/AdaptiveLimit.ts"
import type { LimitChanged } from "./events.ts"
import { FairQueue } from "./FairQueue.ts"
import type { BulkheadSettings } from "./options.ts"
import { type Issuer, Permit, sampleOf } from "./Permit.ts"
import { outranksOthers, pickWaiter } from "./queueing.ts"
import type { Queued, TenantState } from "./TenantState.ts"

/** What the states of one bulkhead have in common. */
export interface BulkheadGroup {
  readonly policy: RunningPolicy
  readonly settings: BulkheadSettings
  readonly states: KeyTable<BulkheadState>
  readonly strained: (() => boolean) | undefined
}

/** With no queue to order, each higher priority that has called this recently keeps a tenth of the permits free. */
const reserveMillis = 10_000
const reserveShare = 0.1
/** Idle tenants remembered for each key. At `maxKeys` apiece, the bound would be its square. */
const tenantsPerKey = 32
/** An adaptive limit moves with every answer. It is reported once it has moved by this share. */
const reportedChange = 0.15
/** A timer may fire this much early, through rounding. */
const earlyMillis = 0.001

const runNow = Effect.runForkWith(Context.make(Scheduler.PreventSchedulerYield, true))

/**
 * The permits and the queue of one key. The Semaphore holds the permits, but nobody blocks on it, since its own queue has
 * no bound, length or priorities. Waiters stand in ours, and a newcomer tries for a permit only when none could take it.
 * An adaptive limit is a further test in front of the Semaphore, whose size is then the most that the limit can reach.
 */
export class BulkheadState extends KeyedState implements Issuer {
  /** The Semaphore's size, and how many of its permits are out. It does not tell. */
  size: number
  inFlight = 0
  adaptive: AdaptiveLimit | undefined
  /** Made when first needed: for a tenant, or a call that has to wait. */
  fairQueue: FairQueue | undefined = undefined
  /**
   * How many permits of calls that have ended are being kept for the next. A trip through the Semaphore takes six
   * operations of Effect's run loop, which cost more than all the rest of the bulkhead.
   */
  private spares = 0
  private reportedLimit: number
  private readonly group: BulkheadGroup
  private readonly permits: Semaphore.Semaphore
  /** Serves the queue when an adaptive limit is waiting for a moment, and not for an answer. */
  private timer: Timer | undefined = undefined
  /** When each rank last called. Made when the first call that is not of normal priority arrives. */
  private calledAt: Array<number> | undefined = undefined

  constructor(group: BulkheadGroup, key: string | undefined) {
    super(key)
    const { maxConcurrent, adaptive } = group.settings
    this.group = group
    this.adaptive = adaptive && new AdaptiveLimit(adaptive)
    this.reportedLimit = this.adaptive?.limit ?? maxConcurrent
    this.size = maxConcurrent
    this.permits = Semaphore.makeUnsafe(maxConcurrent)
  }

  get tryTake(): Effect.Effect<boolean> {
    return this.permits.takeIfAvailable(1)
  }

  private get giveBack(): Effect.Effect<unknown> {
    return this.permits.release(1)
  }

  get limit(): number {
    return this.adaptive?.limit ?? this.size
  }

  get queued(): number {
    return this.fairQueue?.waiting.size ?? 0
  }

  /** Whether some waiter could take a permit. */
  get contended(): boolean {
    return this.queued > 0 && this.fairQueue?.waiting.next !== undefined
  }

  /** The unit of the adaptive queue's times. Undefined for a first-come queue. */
  get usualLatency(): number | undefined {
    if (this.group.settings.queue === "fifo") return undefined
    return this.adaptive ? this.adaptive.baseline || undefined : this.fairQueue?.demand.typicalHold
  }

  keepUntil(): number {
    return 0
  }

  fairQueueOrNew(): FairQueue {
    this.fairQueue ??= new FairQueue(this.group.settings, this.tenantsToRemember)
    return this.fairQueue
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

  /** Whether an adaptive limit lets this call start now. For one that is `queued`, the timer is set if not. */
  allows(call: Call, queued: boolean): boolean {
    const { adaptive, fairQueue } = this
    if (adaptive === undefined || this.inFlight < adaptive.settings.minLimit) return true
    // It knows nothing of the calls that were running when a reload made it.
    if (adaptive.baseline === 0 && this.inFlight >= adaptive.limit) return false
    const now = call.now()
    const urgent = fairQueue !== undefined && outranksOthers(fairQueue, call.rank, now, adaptive.baseline)
    const at = adaptive.admitsAt(now, urgent, queued)
    if (at <= now + earlyMillis) return true
    if (queued) {
      this.timer ??= makeTimer(() => void runNow(this.serve()))
      call.timers.set(this.timer, at, now)
    }
    return false
  }

  dequeued(call: Call): void {
    if (this.timer === undefined || this.queued > 0) return
    call.timers.cancel(this.timer)
    this.timer = undefined
  }

  takeSpare(): boolean {
    if (this.spares === 0) return false
    this.spares--
    return true
  }

  /** Records that a permit has been taken from the Semaphore for this call. */
  grant(call: Call, tenant: TenantState | undefined): Permit {
    const permit = new Permit(this, call, tenant)
    const { adaptive } = this
    this.inFlight++
    if (tenant === undefined && adaptive === undefined) return permit
    permit.since = call.now()
    if (tenant) permit.charged = this.fairQueueOrNew().charge(tenant, call.rank)
    if (adaptive === undefined) return permit
    // A lower limit squeezes only the greedy. Sampling everyone would change the mix, and pass that off as latency.
    const demand = this.fairQueue?.demand
    permit.sampled = !(tenant && demand?.isModest(tenant) && demand.greediest.succeeding)
    permit.limit = adaptive
    adaptive.start(permit)
    return permit
  }

  /** Tells the adaptive limit how the attempt went. */
  observe(permit: Permit, result: Result): Effect.Effect<void> | undefined {
    const { adaptive } = this
    const { call, tenant } = permit
    // A reload may have made the limit adaptive since the attempt began.
    if (adaptive === undefined || adaptive !== permit.limit) return undefined
    const now = call.now()
    const sample = sampleOf(result, adaptive.baseline === 0 ? undefined : now - permit.since > 3 * adaptive.baseline)
    if (tenant) tenant.succeeding = sample === "success"
    adaptive.end(permit, sample, now, this.contended, this.group.strained?.() === true)
    this.report(call)
    // A permit that is given back serves the queue, but an attempt that is held open keeps its own.
    return result.held ? this.serve() : undefined
  }

  release({ call, tenant, charged, since }: Permit): Effect.Effect<unknown> | undefined {
    this.inFlight--
    if (tenant) {
      tenant.inFlight--
      this.fairQueue?.settle(tenant, call.rank, charged, call.now() - since)
    }
    this.leave(tenant)
    // Under a limit that has been lowered, the permit is one too many.
    if (this.inFlight + this.spares >= this.size) return Effect.flatMap(this.giveBack, () => this.serve())
    const waiter = this.mayServe() ? this.nextWaiter() : undefined
    if (waiter) waiter.admit()
    else this.spares++
    return waiter && this.inFlight < this.size && this.queued > 0 ? this.serve() : undefined
  }

  /** A call is done with this state, whether or not it had a permit. */
  leave(tenant: TenantState | undefined): void {
    if (tenant) this.fairQueue?.leave(tenant)
    this.group.states.release(this)
  }

  /** Hands free permits to waiters. Run it, uninterruptibly, after anything that adds either. */
  serve(): Effect.Effect<void> {
    if (!this.mayServe()) return Effect.void
    return Effect.flatMap(this.takeSpare() ? Effect.succeed(true) : this.tryTake, (taken) => {
      if (!taken) return Effect.void
      const waiter = this.nextWaiter()
      waiter?.admit()
      return waiter ? this.serve() : Effect.flatMap(this.giveBack, () => this.serve())
    })
  }

  /** Tells of an adaptive limit that has moved. */
  report(call?: Call, leastChange: number = reportedChange): void {
    const { adaptive, key, reportedLimit: from } = this
    if (adaptive === undefined || Math.abs(adaptive.limit - from) <= leastChange * from) return
    const { policy } = this.group
    const { limit: to, reason } = adaptive
    this.reportedLimit = to
    policy.emit<LimitChanged>({ _tag: "LimitChanged", policy: policy.name, key, from, to, reason }, call)
  }

  tune(): Effect.Effect<void> {
    const { settings } = this.group
    this.fairQueue?.tune(settings, this.tenantsToRemember)
    this.adaptive = settings.adaptive && (this.adaptive ?? new AdaptiveLimit(settings.adaptive))
    if (settings.adaptive) this.adaptive?.tune(settings.adaptive)
    else this.reportedLimit = settings.maxConcurrent
    this.report(undefined, 0)
    return this.resize(settings.maxConcurrent)
  }

  /** Running calls keep their permits. Under a lower limit, none starts until enough have ended. */
  private resize(size: number): Effect.Effect<void> {
    const { spares } = this
    this.spares = 0
    this.size = size
    const resized = Effect.suspend(() => this.permits.resize(this.size))
    return Effect.flatMap(spares > 0 ? Effect.andThen(this.permits.release(spares), resized) : resized, () =>
      this.serve()
    )
  }

  private get tenantsToRemember(): number {
    return this.key === undefined ? this.group.states.maxKeys : tenantsPerKey
  }

  private mayServe(): boolean {
    const next = this.queued > 0 ? this.fairQueue?.waiting.next?.waiters.first : undefined
    return next !== undefined && this.allows(next.call, true)
  }

  private nextWaiter(): Queued | undefined {
    const backlog = this.fairQueue?.waiting.next
    const oldest = backlog?.waiters.first
    if (backlog === undefined || oldest === undefined) return undefined
    backlog.noteAdmission()
    const latency = this.usualLatency
    return latency === undefined ? oldest : pickWaiter(backlog, oldest.call.now(), latency, this.adaptive)
  }
}
