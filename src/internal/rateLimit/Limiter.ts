import * as Effect from "effect/Effect"
import { nowOf } from "../../../schedules/internal/time.ts"
import { RateLimited } from "../../Errors.ts"
import { KeyTable } from "../collections/KeyTable.ts"
import type { Call, Host } from "../engine/Call.ts"
import { Pattern } from "../engine/Pattern.ts"
import type { AnyEffect, Run } from "../engine/Stage.ts"
import { badArgument } from "../options/check.ts"
import { mainLimit } from "../options/conflicts.ts"
import type { LimitSettings, RateLimitSettings } from "../options/settings.ts"
import { makeError, RefusalCache, retryAfterField } from "../raise.ts"
import type { StandIn } from "./controls.ts"
import { Gate } from "./Gate.ts"
import { capacityOf } from "./meters.ts"
import { Turn } from "./Turn.ts"

export interface RateLimitCounts {
  permitted: number
  refused: number
}

/** What `serve` needs in order to read the time and set a timer. */
type Timing = Pick<Call, "clock" | "timers">

/** The rate-limit stage: a gate per key, and a common gate for the limits that count all keys together. */
export class Limiter extends Pattern {
  settings: RateLimitSettings
  readonly counts: RateLimitCounts = { permitted: 0, refused: 0 }
  readonly gates: KeyTable<Gate>
  readonly common: Gate
  /** Set while a Layer decides in this limiter's place. */
  standIn: StandIn | undefined = undefined
  private readonly refusals = new RefusalCache((policy, reason: RateLimited["reason"], wait, limit) =>
    makeError(RateLimited, { _tag: "RateLimited", policy, reason, limit, ...retryAfterField(wait) })
  )

  constructor(owner: Host, settings: RateLimitSettings) {
    super(owner)
    this.settings = settings
    this.gates = new KeyTable(owner.settings.maxKeys, (key) => new Gate(key, this.limits(false)))
    this.common = new Gate(undefined, this.limits(true))
  }

  protected run(call: Call, next: Run): AnyEffect {
    const cost = call.options.cost ?? 1
    const unfit = this.checkCost(call, cost)
    if (unfit) return unfit
    const gate = this.gates.acquire(this.keyOf(call), call)
    if (gate === undefined) return this.refuse(call, "TooManyKeys")
    const now = call.now()
    const wait = this.waitFor(gate, cost, now)
    if (wait === 0 && gate.queue.size === 0 && this.common.queue.size === 0) {
      this.charge(gate, cost, now)
      const attempts = call.attempts
      return call.after(next(call), () => this.finish(gate, call, cost, now, attempts))
    }
    const turnedAway = this.turnAway(gate, call, cost, wait)
    if (turnedAway) {
      this.gates.release(gate)
      return turnedAway
    }
    const turn = new Turn(this, gate, call, cost)
    if (gate.queue.size === 1) this.serve(gate, call)
    const attempts = call.attempts
    return call.after(turn.thenRun(next), () => {
      turn.vacate()
      return this.finish(gate, call, cost, turn.chargedAt, attempts)
    })
  }

  /** Whether a hedge could start now without taking another call's turn. */
  hasSpare(call: Call): boolean {
    if (this.standIn) return this.standIn.hasSpare(call)
    const gate = this.gates.peek(this.keyOf(call))
    return gate === undefined || (gate.queue.size === 0 && this.waitFor(gate, call.options.cost ?? 1, call.now()) === 0)
  }

  /** Refuses a cost that is not a number, or that could never fit. */
  checkCost(call: Call, cost: number): AnyEffect | undefined {
    if (!(Number.isFinite(cost) && cost >= 0)) return badArgument(call.host.name, "cost", cost, "a number of 0 or more")
    const tooSmall = this.smallerThan(cost)
    return tooSmall && this.refuse(call, "CostTooHigh", undefined, tooSmall.name)
  }

  refuse(call: Call, reason: RateLimited["reason"], wait?: number, limit = mainLimit): Effect.Effect<never, unknown> {
    this.counts.refused++
    return call.refuse(this.refusals.get(call.host.name, reason, wait, limit))
  }

  /** Names the limit that would keep the call waiting longest. */
  refuseSpent(
    call: Call,
    own: Gate,
    cost: number,
    reason: RateLimited["reason"] = "Spent"
  ): Effect.Effect<never, unknown> {
    let longest = 0
    let limit = mainLimit
    for (const gate of [own, this.common]) {
      for (const meter of gate.meters) {
        const wait = meter.waitFor(gate.queuedCost + cost, call.now())
        if (wait <= longest) continue
        longest = wait
        limit = meter.settings.name
      }
    }
    return this.refuse(call, reason, longest, limit)
  }

  /** Admits whoever's turn has come, at this gate and the common one, and sets timers for the next. */
  serve(gate: Gate, timing: Timing): void {
    const now = nowOf(timing.clock)
    this.advance(gate, now, timing)
    for (let turn = this.ready(this.common, now, timing); turn; turn = this.ready(this.common, now, timing)) {
      this.charge(turn.gate, turn.cost, now)
      turn.admit(now)
      this.advance(turn.gate, now, timing)
    }
  }

  tune(settings: RateLimitSettings, now: number): void {
    this.settings = settings
    this.gates.maxKeys = this.owner.settings.maxKeys
    this.common.tune(this.limits(true), now)
    const limits = this.limits(false)
    for (const gate of this.gates.all()) gate.tune(limits, now)
    this.dismissWhere(({ call, cost }) => this.checkCost(call, cost) as Effect.Effect<never, unknown> | undefined)
  }

  /** Interrupts the calls of this host that are waiting, or everyone's if it is the owner. */
  dismiss(host: Host): void {
    this.dismissWhere(({ call }) => (host === this.owner || call.host === host ? Effect.interrupt : undefined))
  }

  private dismissWhere(verdictFor: (turn: Turn) => Effect.Effect<never, unknown> | undefined): void {
    const queues = this.gates.all().map((gate) => gate.queue.toArray())
    for (const turn of queues.flat()) {
      const verdict = verdictFor(turn)
      if (verdict) turn.dismiss(verdict)
    }
    for (const [first] of queues) if (first) this.serve(first.gate, first.call)
  }

  limits(acrossKeys: boolean): ReadonlyArray<LimitSettings> {
    return this.settings.limits.filter((limit) => limit.acrossKeys === acrossKeys)
  }

  /** A limit that this cost could never fit. */
  smallerThan(cost: number): LimitSettings | undefined {
    for (const limit of this.settings.limits) if (capacityOf(limit) < cost) return limit
    return undefined
  }

  private waitFor(gate: Gate, cost: number, now: number): number {
    return Math.max(gate.waitFor(gate.queuedCost + cost, now), this.common.waitFor(this.common.queuedCost + cost, now))
  }

  private turnAway(gate: Gate, call: Call, cost: number, wait: number): AnyEffect | undefined {
    if (call.speculative || wait > this.settings.maxWait + 1e-6 || wait >= call.remaining())
      return this.refuseSpent(call, gate, cost)
    if (gate.queue.size >= this.settings.maxQueue) return this.refuseSpent(call, gate, cost, "QueueFull")
    return this.owner.closed || call.host.closed ? Effect.interrupt : undefined
  }

  private charge(gate: Gate, cost: number, now: number): void {
    gate.take(cost, now)
    this.common.take(cost, now)
  }

  /** A call that was charged and never started gets its charge back. */
  private finish(
    gate: Gate,
    call: Call,
    cost: number,
    chargedAt: number | undefined,
    attemptsBefore: number
  ): undefined {
    if (call.attempts > attemptsBefore) this.counts.permitted++
    else if (chargedAt !== undefined) {
      gate.refund(cost, chargedAt)
      this.common.refund(cost, chargedAt)
      this.serve(gate, call)
    }
    this.gates.release(gate)
  }

  /** The head of a key's queue joins the common queue once its own limits have room, which nobody else can then take. */
  private advance(gate: Gate, now: number, timing: Timing): void {
    if (gate.queue.first?.inCommonQueue !== true) this.ready(gate, now, timing)?.join(this.common)
  }

  /** The head of the gate's queue, if there is room for it. Otherwise the gate is served again when there will be. */
  private ready(gate: Gate, now: number, { clock, timers }: Timing): Turn | undefined {
    const head = gate.queue.first
    const wait = head ? gate.waitFor(head.cost, now) : 0
    const served = gate === this.common ? this.gates.unkeyed : gate
    gate.wakeAt(wait === 0 ? Number.POSITIVE_INFINITY : now + wait, now, timers, () =>
      this.serve(served, { clock, timers })
    )
    return wait === 0 ? head : undefined
  }
}
