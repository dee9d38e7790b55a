import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { InvalidPolicy, RateLimited } from "../../Errors.ts"
import { badArgument, problem } from "../../extend/Options.ts"
import {
  type Call,
  type Cost,
  type Decision,
  type Guard,
  KeyTable,
  makeError,
  Refusal,
  RefusalCache,
  type RunningPolicy,
  retryAfterField,
  type Self
} from "../../extend/Pattern.ts"
import { Charge, type Charger } from "./Charge.ts"
import { amountOf, faultIn, isByName } from "./cost.ts"
import { IdleKeys } from "./IdleKeys.ts"
import { capacityOf, type Meter, wholeUnits } from "./meters.ts"
import { type LimitSettings, mainLimit, type RateLimitSettings } from "./options.ts"
import { type QueueOwner, RateLimitQueue } from "./RateLimitQueue.ts"
import { RateLimitState } from "./RateLimitState.ts"
import { type Answer, RateLimitWaiter } from "./RateLimitWaiter.ts"
import { type Quota, quotaOf, type RateLimitCounts, type RateLimitSnapshot } from "./snapshot.ts"

/** Keeps float error from refusing a wait of exactly `maxWait`. */
const rounding = 1e-6

export interface MeterSource<M extends Meter> {
  make(settings: LimitSettings, key: string | undefined): M
  /** The meter under new settings. What has been spent stays spent. */
  tune(meter: M, settings: LimitSettings, now: number): M
}

/** Who may start, who waits and who is refused. A subclass says where the limits are kept, and charges them there. */
export abstract class Limiter<M extends Meter = Meter> implements Guard, Charger<M>, QueueOwner<M> {
  settings: RateLimitSettings
  readonly counts: RateLimitCounts
  readonly states: KeyTable<RateLimitState<M>>
  /** The limits that count all keys together. */
  readonly common: RateLimitState<M>
  readonly queue: RateLimitQueue<M> = new RateLimitQueue(this)
  readonly self: Self<RateLimitSettings>
  private readonly source: MeterSource<M>
  private readonly idleKeys = new IdleKeys()
  /** Of every limit that it has had, so that a reload which removes one does not break the calls that name it. */
  private readonly names: Set<string>
  private readonly refusals = new RefusalCache((policy, reason: RateLimited["reason"], wait, limit) =>
    makeError(RateLimited, { _tag: "RateLimited", policy, reason, limit, ...retryAfterField(wait) })
  )

  constructor(self: Self<RateLimitSettings>, source: MeterSource<M>, counts: RateLimitCounts) {
    this.self = self
    this.source = source
    this.counts = counts
    this.settings = self.settings
    this.names = new Set(self.settings.limits.map(({ name }) => name))
    this.common = new RateLimitState(undefined, this.makeMeters(undefined, true))
    this.states = new KeyTable(
      self.policy.settings.maxKeys,
      (key) => this.makeState(key, true),
      ({ key, meters }, now) => this.idleKeys.save(key as string, meters, this.states.maxKeys, now)
    )
  }

  /** Charges the call, has it wait, or turns it away. */
  protected abstract decide(charge: Charge<M>): Decision | Effect.Effect<never>

  abstract admit(waiter: RateLimitWaiter<M>, now: number): void

  /** Charges one limit more for a call or, if the difference is negative, gives some back. */
  protected abstract adjust(charge: Charge<M>, meter: M, difference: number, started: boolean): void

  enter(call: Call): Decision | Effect.Effect<Decision> {
    const given = call.options.cost ?? 1
    const unfit = this.checkCost(call, given)
    if (unfit) return unfit
    // A key that has a call running is kept even past `maxKeys`, or busy callers would shut new ones out.
    const state = this.states.acquire(this.keyOf(call), call, true) as RateLimitState<M>
    const charge = new Charge(this, state, call, typeof given === "number" ? given : { ...given })
    const decision = this.decide(charge)
    if (decision !== charge && !(decision instanceof RateLimitWaiter)) charge.leave()
    return decision
  }

  hasSpare(call: Call): boolean {
    const state = this.peek(this.keyOf(call))
    return this.queue.isClear(state) && this.queue.waitFor(state, call.options.cost ?? 1, call.now()) === 0
  }

  mayGetRefund(charge: Charge<M>): boolean {
    return charge.mayGetRefund
  }

  /** A fault here must not cost the caller its result, so it is logged and the estimate stands. */
  actualCost(call: Call, value: unknown): Cost | undefined {
    const checked = (value: unknown): Cost | undefined => {
      const given = call.options.actualCost?.(value as never)
      if (given === undefined) return undefined
      const used = isByName(given) ? Record.filter(given, Predicate.isNotUndefined) : given
      const fault = faultIn("actualCost", used, this.names)
      if (fault) throw new InvalidPolicy({ policy: call.policy.name, problems: [problem(...fault)] })
      return used as Cost
    }
    return call.consult("actualCost", checked, value)
  }

  finish(charge: Charge<M>, started: boolean, used: Cost | undefined): void {
    const { state, cost, call } = charge
    if (started) this.counts.permitted++
    if (used !== undefined) {
      for (const meter of [...state.meters, ...this.common.meters]) {
        const charged = amountOf(cost, meter.settings.name)
        const difference = amountOf(used, meter.settings.name, charged) - charged
        if (difference !== 0) this.adjust(charge, meter, difference, started)
      }
    }
    this.queue.serve(state, call)
    this.states.release(state)
  }

  /** Names the limit that would keep the call waiting longest. */
  refuseSpent({ call, state: own, cost }: Charge<M>, reason: RateLimited["reason"] = "Spent"): Refusal {
    const now = call.now()
    let longest = 0
    let limit = mainLimit
    for (const state of [own, this.common]) {
      for (const meter of state.meters) {
        const wait = state.waitOn(meter, cost, now, this.queue.aheadOf(own, state !== own))
        if (wait <= longest) continue
        longest = wait
        limit = meter.settings.name
      }
    }
    return this.refuse(call, reason, longest, limit)
  }

  /** A limit that this cost could never fit. */
  smallerThan(cost: Cost): LimitSettings | undefined {
    for (const limit of this.settings.limits) if (capacityOf(limit) < amountOf(cost, limit.name)) return limit
    return undefined
  }

  quotas(key: string | undefined, now: number): Effect.Effect<ReadonlyArray<Quota>> {
    return Effect.succeed(this.quotasOf(this.peek(key), now))
  }

  snapshot(now: number): RateLimitSnapshot {
    const { states, common, counts, queue } = this
    let available = Number.POSITIVE_INFINITY
    for (const state of [common, ...states.all()]) {
      for (const meter of state.meters) available = Math.min(available, state.available(meter, now))
    }
    const waiting = queue.states().reduce((sum, state) => sum + queue.sizeOf(state), 0)
    return { ...counts, available: wholeUnits(available), waiting, keys: states.size }
  }

  tune(now: number): void {
    this.settings = this.self.settings
    this.states.maxKeys = this.self.policy.settings.maxKeys
    for (const { name } of this.settings.limits) this.names.add(name)
    for (const state of [this.common, ...this.states.all()]) {
      state.meters = this.limits(state === this.common).map((settings) => {
        const meter = state.meters.find((meter) => meter.settings.name === settings.name)
        return meter ? this.source.tune(meter, settings, now) : this.source.make(settings, state.key)
      })
    }
    this.answerWaiters(({ call, cost }) => this.checkCost(call, cost))
  }

  /** Interrupts the waiting calls of that policy, or everyone's if it is the owner. */
  close(policy: RunningPolicy): void {
    const isClosed = ({ call }: Charge<M>): boolean => policy === this.self.policy || call.policy === policy
    this.answerWaiters((charge) => (isClosed(charge) ? Effect.interrupt : undefined))
  }

  protected waiters(): Array<RateLimitWaiter<M>> {
    return this.queue.states().flatMap((state) => this.queue.waitersOf(state))
  }

  /** Ends the wait of each call that has an answer, and looks again at the rest. */
  protected answerWaiters(answerFor: (charge: Charge<M>) => Refusal | Effect.Effect<Answer> | undefined): void {
    const waiters = this.waiters()
    for (const waiter of waiters) {
      const answer = answerFor(waiter.charge)
      if (answer) waiter.resume(answer instanceof Refusal ? Effect.succeed(answer) : answer)
    }
    for (const { charge, call } of waiters) this.queue.serve(charge.state, call)
  }

  /** The answer for a call that may not wait this long, or at all. */
  protected turnAway(charge: Charge<M>, wait: number): Refusal | Effect.Effect<never> | undefined {
    const { call, state } = charge
    const { maxWait, maxQueue } = this.settings
    const tooLong = wait > maxWait + rounding || wait >= call.remaining()
    if (call.speculative || (tooLong && !(maxWait > 0 && this.mayGetRefund(charge)))) return this.refuseSpent(charge)
    const waiting = this.queue.sizeOf(state)
    if (waiting >= maxQueue) return this.refuseSpent(charge, "QueueFull")
    if (waiting === 0 && this.queue.keys >= this.states.maxKeys) return this.refuse(call, "TooManyKeys")
    return this.self.policy.closed || call.policy.closed ? Effect.interrupt : undefined
  }

  protected enqueue(waiter: RateLimitWaiter<M>): RateLimitWaiter<M> {
    const { charge, call } = waiter
    waiter.waitsUntil = call.now() + this.settings.maxWait
    this.queue.add(waiter)
    if (this.queue.sizeOf(charge.state) === 1) this.queue.serve(charge.state, call)
    return waiter
  }

  protected refuse(call: Call, reason: RateLimited["reason"], wait?: number, limit = mainLimit): Refusal {
    this.counts.refused++
    return this.refusals.get(call.policy.name, reason, wait, limit)
  }

  /** Looks without keeping. */
  protected peek(key: string | undefined): RateLimitState<M> {
    return this.states.peek(key) ?? this.makeState(key, false)
  }

  protected quotasOf(own: RateLimitState<M>, now: number): Array<Quota> {
    const quotas: Array<Quota> = []
    for (const state of [own, this.common]) for (const meter of state.meters) quotas.push(quotaOf(state, meter, now))
    return quotas
  }

  /** The caller's key, and not one that a driver chose: a limit is for all of a call's targets together. */
  private keyOf(call: Call): string | undefined {
    return this.self.isKeyed(call) ? call.options.key : undefined
  }

  /** Refuses a cost that is malformed, or that could never fit. */
  private checkCost(call: Call, cost: Cost): Refusal | Effect.Effect<never> | undefined {
    const fault = faultIn("cost", cost, this.names)
    if (fault) return badArgument(call.policy.name, ...fault)
    const tooSmall = this.smallerThan(cost)
    return tooSmall && this.refuse(call, "CostTooHigh", undefined, tooSmall.name)
  }

  private limits(acrossKeys: boolean): ReadonlyArray<LimitSettings> {
    return this.settings.limits.filter((limit) => limit.acrossKeys === acrossKeys)
  }

  private makeMeters(key: string | undefined, acrossKeys: boolean): Array<M> {
    return this.limits(acrossKeys).map((settings) => this.source.make(settings, key))
  }

  private makeState(key: string | undefined, toKeep: boolean): RateLimitState<M> {
    const meters = this.makeMeters(key, false)
    if (key !== undefined) this.idleKeys.restore(key, meters, toKeep)
    return new RateLimitState(key, meters)
  }
}
