import * as Effect from "effect/Effect"
import { RateLimited } from "../../Errors.ts"
import { badArgument } from "../../extend/Options.ts"
import {
  type Call,
  type Decision,
  type Guard,
  KeyTable,
  makeError,
  nowOf,
  Refusal,
  RefusalCache,
  type Result,
  type RunningPolicy,
  retryAfterField,
  type Self
} from "../../extend/Pattern.ts"
import { capacityOf } from "./meters.ts"
import { type LimitSettings, mainLimit, type RateLimitSettings } from "./options.ts"
import { type Queued, RateLimitState } from "./RateLimitState.ts"
import { RateLimitWaiter } from "./RateLimitWaiter.ts"
import { type RateLimitCounts, type RateLimitSnapshot, type StandIn, wholeUnits } from "./snapshot.ts"

/** What `serve` needs in order to read the time and set a timer. */
type Timing = Pick<Call, "clock" | "timers">

/** Bounds how much starts in a span of time. It has a state for each key, and a common one for the limits that count all keys together. */
export class Limiter implements Guard {
  settings: RateLimitSettings
  readonly counts: RateLimitCounts = { permitted: 0, refused: 0 }
  readonly states: KeyTable<RateLimitState>
  readonly common: RateLimitState
  /** Set while a Layer decides in this limiter's place. */
  standIn: StandIn | undefined = undefined
  private readonly refusals = new RefusalCache((policy, reason: RateLimited["reason"], wait, limit) =>
    makeError(RateLimited, { _tag: "RateLimited", policy, reason, limit, ...retryAfterField(wait) })
  )

  readonly self: Self<RateLimitSettings>

  constructor(self: Self<RateLimitSettings>) {
    this.self = self
    this.settings = self.settings
    this.states = new KeyTable(self.policy.settings.maxKeys, (key) => new RateLimitState(key, this.limits(false)))
    this.common = new RateLimitState(undefined, this.limits(true))
  }

  enter(call: Call): Decision | Effect.Effect<Decision> {
    const cost = call.options.cost ?? 1
    const unfit = this.checkCost(call, cost)
    if (unfit) return unfit
    const state = this.states.acquire(this.keyOf(call), call)
    if (state === undefined) return this.refuse(call, "TooManyKeys")
    const now = call.now()
    const wait = this.waitFor(state, cost, now)
    if (wait === 0 && state.queue.size === 0 && this.common.queue.size === 0) {
      this.charge(state, cost, now)
      return { leave: (result) => this.finish(state, result, cost, now) }
    }
    const turnedAway = this.turnAway(state, call, cost, wait)
    if (turnedAway) {
      this.states.release(state)
      return turnedAway
    }
    const waiter = new RateLimitWaiter(this, state, call, cost)
    if (state.queue.size === 1) this.serve(state, call)
    return waiter
  }

  hasSpare(call: Call): boolean {
    const state = this.states.peek(this.keyOf(call))
    return (
      state === undefined || (state.queue.size === 0 && this.waitFor(state, call.options.cost ?? 1, call.now()) === 0)
    )
  }

  /** The caller's key, and not one that a driver chose: a limit is for all of a call's targets together. */
  keyOf(call: Call): string | undefined {
    return this.self.isKeyed(call) ? call.options.key : undefined
  }

  /** Refuses a cost that is not a number, or that could never fit. */
  checkCost(call: Call, cost: number): Refusal | Effect.Effect<never> | undefined {
    if (!(Number.isFinite(cost) && cost >= 0))
      return badArgument(call.policy.name, "cost", cost, "a number of 0 or more")
    const tooSmall = this.smallerThan(cost)
    return tooSmall && this.refuse(call, "CostTooHigh", undefined, tooSmall.name)
  }

  refuse(call: Call, reason: RateLimited["reason"], wait?: number, limit = mainLimit): Refusal {
    this.counts.refused++
    return this.refusals.get(call.policy.name, reason, wait, limit)
  }

  /** Names the limit that would keep the call waiting longest. */
  refuseSpent(call: Call, own: RateLimitState, cost: number, reason: RateLimited["reason"] = "Spent"): Refusal {
    let longest = 0
    let limit = mainLimit
    for (const state of [own, this.common]) {
      for (const meter of state.meters) {
        const wait = meter.waitFor(state.queuedCost + cost, call.now())
        if (wait <= longest) continue
        longest = wait
        limit = meter.settings.name
      }
    }
    return this.refuse(call, reason, longest, limit)
  }

  /** Admits whoever's turn has come, in this queue and the common one, and sets timers for the next. */
  serve(state: RateLimitState, timing: Timing): void {
    const now = nowOf(timing.clock)
    this.advance(state, now, timing)
    for (let waiter = this.ready(this.common, now, timing); waiter; waiter = this.ready(this.common, now, timing)) {
      this.charge(waiter.state, waiter.cost, now)
      waiter.admit(now)
      this.advance(waiter.state, now, timing)
    }
  }

  snapshot(now: number): RateLimitSnapshot {
    const { states, common, counts, standIn } = this
    if (standIn) return standIn.snapshot(now)
    let available = Number.POSITIVE_INFINITY
    let waiting = 0
    for (const state of [common, ...states.all()]) {
      if (state !== common) waiting += state.queue.size
      for (const meter of state.meters) available = Math.min(available, meter.available(now))
    }
    return { ...counts, available: wholeUnits(available), waiting, keys: states.size }
  }

  tune(now: number): void {
    this.settings = this.self.settings
    this.states.maxKeys = this.self.policy.settings.maxKeys
    this.common.tune(this.limits(true), now)
    const limits = this.limits(false)
    for (const state of this.states.all()) state.tune(limits, now)
    this.dismissWhere(({ call, cost }) => this.checkCost(call, cost))
  }

  /** Interrupts the waiting calls of that policy, or everyone's if it is the owner. */
  close(policy: RunningPolicy): void {
    this.dismissWhere(({ call }) =>
      policy === this.self.policy || call.policy === policy ? Effect.interrupt : undefined
    )
  }

  private dismissWhere(answerFor: (waiter: Queued) => Refusal | Effect.Effect<never> | undefined): void {
    const queues = this.states.all().map((state) => state.queue.toArray())
    for (const waiter of queues.flat()) {
      const answer = answerFor(waiter)
      if (answer) waiter.resume(answer instanceof Refusal ? Effect.succeed(answer) : answer)
    }
    for (const [first] of queues) if (first) this.serve(first.state, first.call)
  }

  limits(acrossKeys: boolean): ReadonlyArray<LimitSettings> {
    return this.settings.limits.filter((limit) => limit.acrossKeys === acrossKeys)
  }

  /** A limit that this cost could never fit. */
  smallerThan(cost: number): LimitSettings | undefined {
    for (const limit of this.settings.limits) if (capacityOf(limit) < cost) return limit
    return undefined
  }

  private waitFor(state: RateLimitState, cost: number, now: number): number {
    return Math.max(
      state.waitFor(state.queuedCost + cost, now),
      this.common.waitFor(this.common.queuedCost + cost, now)
    )
  }

  private turnAway(
    state: RateLimitState,
    call: Call,
    cost: number,
    wait: number
  ): Refusal | Effect.Effect<never> | undefined {
    if (call.speculative || wait > this.settings.maxWait + 1e-6 || wait >= call.remaining())
      return this.refuseSpent(call, state, cost)
    if (state.queue.size >= this.settings.maxQueue) return this.refuseSpent(call, state, cost, "QueueFull")
    return this.self.policy.closed || call.policy.closed ? Effect.interrupt : undefined
  }

  private charge(state: RateLimitState, cost: number, now: number): void {
    state.take(cost, now)
    this.common.take(cost, now)
  }

  /** A call that was charged and never started gets its charge back. */
  finish(state: RateLimitState, { call, started }: Result, cost: number, chargedAt: number | undefined): void {
    if (started) this.counts.permitted++
    else if (chargedAt !== undefined) {
      state.refund(cost, chargedAt)
      this.common.refund(cost, chargedAt)
      this.serve(state, call)
    }
    this.states.release(state)
  }

  /** The head of a key's queue joins the common queue once its own limits have room, which nobody else can then take. */
  private advance(state: RateLimitState, now: number, timing: Timing): void {
    if (state.queue.first?.inCommonQueue !== true) this.ready(state, now, timing)?.join(this.common)
  }

  /** The head of the queue, if there is room for it. Otherwise it is served again when there will be. */
  private ready(state: RateLimitState, now: number, { clock, timers }: Timing): Queued | undefined {
    const head = state.queue.first
    const wait = head ? state.waitFor(head.cost, now) : 0
    const served = state === this.common ? this.states.unkeyed : state
    state.wakeAt(wait === 0 ? Number.POSITIVE_INFINITY : now + wait, now, timers, () =>
      this.serve(served, { clock, timers })
    )
    return wait === 0 ? head : undefined
  }
}
