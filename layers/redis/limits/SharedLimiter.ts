import * as Effect from "effect/Effect"
import type { Slot } from "../../../src/extend/Extension.ts"
import { type Decision, Refusal } from "../../../src/extend/Pattern.ts"
import type { Quota } from "../../../src/RateLimiter.ts"
import { amountOf, type Charge, CostTotal, Limiter, type MemoryLimiter, Meters, RateLimitWaiter } from "../core.ts"
import { keySuffix, limitKey } from "../keys.ts"
import type { Reply, SharedStore } from "../store/SharedStore.ts"
import { Batcher, type KeyRequest, requestFor, type State, type Waiter } from "./Batcher.ts"
import { SharedMeter } from "./SharedMeter.ts"

/** Calls that await Redis, over all keys. Only calls that come faster than Redis can answer reach it. */
const maxBacklog = 100_000
/** A limit that Redis has just called spent is taken for spent, so a flood of refusals costs Redis next to nothing. */
const refusalHoldsMillis = 100
/** The time of a charge whose refund a bucket is to take whole, however much it has refilled since. */
const justNow = Number.MAX_SAFE_INTEGER

type Rejection = Refusal | Effect.Effect<never>
type Refused = Array<readonly [Waiter, Rejection]>

/**
 * Takes a limiter's place, and has Redis charge its limits. Calls wait in the usual queue, for the room that Redis last
 * showed. Nothing is reserved there, so a waiter that leaves, or whose process dies, costs the fleet nothing.
 */
export class SharedLimiter extends Limiter<SharedMeter> {
  private readonly store: SharedStore
  private readonly local: MemoryLimiter
  private readonly batcher: Batcher
  private readonly undecorate: () => void
  private backlog = 0
  /** While a granted call resumes: its key, and what was granted to the calls that follow it, of that key and of all. */
  private readonly resuming = { state: undefined as State | undefined, ofKey: new CostTotal(), ofAll: new CostTotal() }

  constructor(store: SharedStore, slot: Slot<MemoryLimiter>) {
    const { instance: local, policy } = slot
    const names = new Map<string, string>()
    const make: (settings: SharedMeter["settings"], key: string | undefined) => SharedMeter = (settings, key) => {
      const name = names.get(settings.name) ?? limitKey(store.settings.prefix, policy.name, settings.name)
      names.set(settings.name, name)
      // A limit that a reload makes common must not meet the count of the calls that have no key.
      return new SharedMeter(store, settings, name + (settings.acrossKeys ? ":*" : keySuffix(key)))
    }
    super(local.self, { make, tune: (meter, settings, now) => meter.tune(settings, now) }, local.counts)
    this.store = store
    this.local = local
    this.batcher = new Batcher(store, this.common, (requests, reply) => this.answer(requests, reply))
    this.undecorate = slot.decorate(() => this)
    local.replacement = this
  }

  /** Hands the limiter back, with the calls that are undecided. */
  stop(): void {
    this.undecorate()
    if (this.local.replacement === this) this.local.replacement = undefined
    this.answerWaiters(() => Effect.succeed(this.local))
  }

  /** Ends once Redis has the refunds and debts that are on their way, or is found to be away. */
  readonly flush: Effect.Effect<void> = Effect.suspend(() =>
    Effect.forEach(this.batcher.requests.toArray(), ({ state }) => this.read(state), {
      concurrency: "unbounded",
      discard: true
    })
  )

  /** Reads the limits that calls wait for, since another replica may have given some back. */
  refresh(): void {
    for (const state of this.queue.blocked()) this.batcher.ask(state)
  }

  /** Asks Redis, unless the caller has only just been admitted or refused by it. */
  override quotas(key: string | undefined, now: number): Effect.Effect<ReadonlyArray<Quota>> {
    const { resuming, store } = this
    const state = this.peek(key)
    if (state === resuming.state && !this.metersOf(state).some((meter) => meter.hasAdjustments)) {
      const own = state.meters.length
      const withUnstarted = (quota: Quota, index: number): Quota => {
        const meter = (state.meters[index] ?? this.common.meters[index - own]) as SharedMeter
        const left = (index < own ? state : this.common).available(meter, now)
        const unstarted = (index < own ? resuming.ofKey : resuming.ofAll).of(quota.name)
        return { ...quota, remaining: Meters.wholeUnits(left + unstarted) }
      }
      return Effect.succeed(this.quotasOf(state, now).map(withUnstarted))
    }
    if (this.isTrusted(state, now)) return Effect.succeed(this.quotasOf(state, now))
    return Effect.map(this.read(state), () => this.quotasOf(state, store.now()))
  }

  /** Its namesakes in other replicas are likely to have estimates to settle too. */
  override mayGetRefund(charge: Charge<SharedMeter>): boolean {
    return charge.call.options.actualCost !== undefined || super.mayGetRefund(charge)
  }

  admit(waiter: Waiter): void {
    this.request(waiter, this.metersOf(waiter.charge.state))
  }

  protected decide(charge: Charge<SharedMeter>): Decision | Effect.Effect<never> {
    if (this.backlog >= maxBacklog) return this.refuse(charge.call, "QueueFull")
    const route = this.route(charge)
    if (route === "redis") return this.request(new RateLimitWaiter(charge, this))
    if (route === "queue") return this.enqueue(new RateLimitWaiter(charge, this))
    if (!this.store.up) this.store.counts.localDecisions++
    return route
  }

  protected adjust(charge: Charge<SharedMeter>, meter: SharedMeter, difference: number, started: boolean): void {
    const { store } = this
    const { at = 0, storedAt, state } = charge
    if (store.up && (difference > 0 || storedAt !== undefined)) {
      meter.adjustInRedis(difference, started && meter.settings.burst !== undefined ? justNow : (storedAt ?? 0))
      this.batcher.ask(state)
    } else if (store.settings.whenAway !== "local") return
    else if (difference > 0) meter.take(difference, store.now())
    else if (storedAt === undefined) meter.refund(-difference, at)
  }

  protected override waiters(): Array<Waiter> {
    return [...this.batcher.requests.toArray().flatMap(({ waiters }) => waiters.toArray()), ...super.waiters()]
  }

  /** Redis is asked about a new call, unless this replica knows already that it must wait or go. */
  private route(charge: Charge<SharedMeter>, justDenied = false): "redis" | "queue" | Rejection {
    const { queue, common } = this
    const { state, cost, call } = charge
    const isClear = queue.isClear(state)
    const reported = state.reported ?? common.reported
    if (isClear && !reported && !justDenied && !this.isTrusted(state, call.now())) return "redis"
    const wait = queue.waitFor(state, cost, call.now())
    if (wait === 0 && isClear) return "redis"
    // It must not reach the queue before an earlier call of its key, which Redis has yet to refuse.
    const last = requestFor(state)?.waiters.last
    return this.turnAway(charge, wait) ?? (last && last.waitsUntil === undefined && !reported ? "redis" : "queue")
  }

  private read(state: State): Effect.Effect<void> {
    return Effect.callback((resume) => {
      const request = this.batcher.ask(state)
      request.nextReaders ??= []
      request.nextReaders.push(() => resume(Effect.void))
    })
  }

  /** Whether the last refusal is recent enough to refuse others by. One made during an outage is not Redis's word. */
  private isTrusted(state: State, now: number): boolean {
    const since = Math.max(now - refusalHoldsMillis, this.store.markedUpAt)
    for (const meter of state.meters) if (meter.refusedAt <= since) return false
    return this.common.meters.every((meter) => meter.refusedAt > since)
  }

  /** The room of a waiter from the queue is set aside in `meters`, so that the next is not sent after the same room. */
  private request(waiter: Waiter, meters?: ReadonlyArray<SharedMeter>): Waiter {
    const { charge } = waiter
    const { waiters } = this.batcher.ask(charge.state)
    const place = waiters.join(waiter)
    waiter.moveTo("store", () => {
      waiters.leave(place)
      this.count(charge, meters, -1)
    })
    this.count(charge, meters, 1)
    charge.setRunning(true)
    return waiter
  }

  private count(charge: Charge<SharedMeter>, meters: ReadonlyArray<SharedMeter> | undefined, sign: 1 | -1): void {
    this.backlog += sign
    if (meters) for (const meter of meters) meter.countRequested(charge.cost, sign)
  }

  /** Calls resume on this stack and may call again at once, so everything is put in order first. */
  private answer(requests: ReadonlyArray<KeyRequest>, reply: Reply | undefined): void {
    const { store, batcher, queue } = this
    const now = reply?.at ?? store.now()
    const granted: Array<Waiter> = []
    const refused: Refused = []
    const readers: Array<() => void> = []
    const denied: Array<readonly [State, Array<Waiter>]> = []
    for (const request of requests) {
      const rest = reply ? this.applyReply(request, reply, granted) : this.decideAlone(request, now, granted, refused)
      if (rest) denied.push([request.state, rest])
    }
    for (const [state, waiters] of denied) this.sendBack(state, waiters, now, refused)
    for (const { state } of requests) queue.serve(state, store)
    for (const request of requests) {
      if (request.readers) for (const reader of request.readers) readers.push(reader)
      batcher.finish(request)
    }
    if (!reply) store.counts.localDecisions += granted.length + refused.length

    this.resumeGranted(granted)
    for (const [waiter, answer] of refused)
      waiter.resumeNow(answer instanceof Refusal ? Effect.succeed(answer) : answer)
    for (const reader of readers) reader()
  }

  /** Returns the calls that found no room, which include all that came after one that did not. */
  private applyReply(request: KeyRequest, { at, redisTime }: Reply, granted: Array<Waiter>): Array<Waiter> | undefined {
    const { asked, meters, state } = request
    for (let index = 0; index < request.granted; index++) {
      const waiter = asked[index] as Waiter
      if (waiter.waiting) granted.push(grant(waiter, at, redisTime))
      else {
        // It left while Redis was answering.
        for (const meter of [...meters, ...this.common.meters]) {
          meter.adjustInRedis(-amountOf(waiter.charge.cost, meter.settings.name), redisTime)
        }
        this.batcher.ask(state)
      }
    }
    return request.granted < asked.length ? request.waiters.toArray() : undefined
  }

  private decideAlone(
    request: KeyRequest,
    now: number,
    granted: Array<Waiter>,
    refused: Refused
  ): Array<Waiter> | undefined {
    const { state } = request
    const { whenAway } = this.store.settings
    // They would be out of date by the time that Redis is back.
    for (const meter of this.metersOf(state)) meter.takeAdjustments()
    const waiters = request.waiters.toArray()
    for (const waiter of waiters) withdraw(waiter)
    for (const [index, waiter] of waiters.entries()) {
      const { cost, call } = waiter.charge
      if (whenAway === "local") {
        if (state.waitFor(cost, now) > 0 || this.common.waitFor(cost, now) > 0) return waiters.slice(index)
        state.take(cost, now)
        this.common.take(cost, now)
      }
      if (whenAway === "deny") refused.push([waiter, this.refuse(call, "StoreUnavailable")])
      else granted.push(grant(waiter, now, undefined))
    }
    return undefined
  }

  /** Calls from the queue go back to its head. New ones are judged by what is now known. */
  private sendBack(state: State, denied: ReadonlyArray<Waiter>, now: number, refused: Refused): void {
    for (const waiter of denied) withdraw(waiter)
    for (const meter of this.metersOf(state)) if (!meter.hasAdjustments) meter.refusedAt = now
    for (const waiter of denied.filter(({ waitsUntil }) => waitsUntil !== undefined).reverse()) {
      waiter.racesLost++
      this.queue.add(waiter, true)
    }
    for (const waiter of denied.filter(({ waitsUntil }) => waitsUntil === undefined)) {
      const route = this.route(waiter.charge, true)
      if (route === "redis") this.request(waiter)
      else if (route === "queue") this.enqueue(waiter)
      else refused.push([waiter, route])
    }
  }

  private resumeGranted(granted: ReadonlyArray<Waiter>): void {
    const { ofKey, ofAll } = this.resuming
    for (const { charge } of granted) ofAll.add(charge.cost)
    for (let index = 0; index < granted.length; index++) {
      const waiter = granted[index] as Waiter
      const { state, cost } = waiter.charge
      if (ofKey.calls === 0) {
        for (let next = index; granted[next]?.charge.state === state; next++)
          ofKey.add((granted[next] as Waiter).charge.cost)
        this.resuming.state = state
      }
      ofKey.add(cost, -1)
      ofAll.add(cost, -1)
      waiter.resumeNow(Effect.undefined)
    }
    this.resuming.state = undefined
  }

  private metersOf(state: State): Array<SharedMeter> {
    return [...state.meters, ...this.common.meters]
  }
}

const withdraw = (waiter: Waiter): void => {
  waiter.dequeue()
  waiter.charge.setRunning(false)
}

const grant = (waiter: Waiter, at: number, storedAt: number | undefined): Waiter => {
  const { charge } = waiter
  waiter.dequeue()
  charge.at = at
  charge.storedAt = storedAt
  charge.setRunning(true)
  return waiter
}
