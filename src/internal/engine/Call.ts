import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { nowOf } from "../../../schedules/internal/time.ts"
import { DeadlineExceeded } from "../../Errors.ts"
import type { PolicyEvent } from "../../Events.ts"
import { isFailure, type Outcome } from "../../Outcome.ts"
import type { Admission } from "../breaker/Admission.ts"
import { firstError, statusOf } from "../errors.ts"
import type { Settings } from "../options/settings.ts"
import type { ReadyRefusal } from "../raise.ts"
import { CurrentStanding, type Rank, rankOf, type Standing } from "../standing.ts"
import { CurrentTimeLimit, type TimeLimit } from "../time/TimeLimit.ts"
import { Timers, timerSlack } from "../time/Timers.ts"
import type { AdapterOptions } from "./adapter.ts"
import { classify } from "./classify.ts"
import { Frame, type Then } from "./Frame.ts"
import type { Hub } from "./Hub.ts"
import { reportLateFailure } from "./lateFailures.ts"
import type { AnyEffect } from "./Stage.ts"

export type AnyExit = Exit.Exit<unknown, unknown>
export type AnyFiber = Fiber.Fiber<unknown, unknown>
type Restore = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

/** What a call needs of the policy that it runs under. */
export interface Host {
  readonly name: string
  readonly settings: Settings
  readonly events: Hub<PolicyEvent>
  /** Whether it enforces deadlines. A standalone pattern heeds them, but has no error to report one with. */
  readonly timed: boolean
  readonly closed: boolean
  /** The standalone breaker that it uses in place of its own, if any. */
  readonly sharedBreaker: Host | undefined
  /** For a call whose deadline passes before its attempt can start. */
  refuseLate(call: Call): Effect.Effect<never, unknown>
}

/** One protected call, as it passes through the stages. */
export class Call {
  readonly host: Host
  /** `onAttempt` may replace it. */
  work: AnyEffect
  readonly options: AdapterOptions
  readonly fiber: AnyFiber
  /** The caller's. A stream or a body can outlive its call's fiber, whose own context is then emptied. */
  readonly context: Context.Context<never>
  readonly clock: Clock.Clock
  /** Makes an effect as interruptible as the caller is. */
  readonly restore: Restore

  /** How many attempts have started. */
  attempts = 0
  /** Whether the work has started since the last retry. If not, even a write is safe to try again. */
  ran = false
  /** That of the last attempt. A refusal leaves it `"ignored"`. */
  outcome: Outcome = "ignored"
  exit: AnyExit | undefined = undefined
  /** When the last attempt started and how long it ran: time in the dependency alone. */
  startedAt = 0
  elapsed = 0
  /** Whether the last attempt was interrupted, by the caller or by a deadline, before it could tell us anything. */
  abandoned = false
  admission: Admission | undefined = undefined
  attemptScope: Scope.Closeable | undefined = undefined
  /** Whether this is a hedge, which takes only what is free and never waits. */
  speculative = false
  /** Whether another attempt of the call has won, so that interrupting this one says nothing of the dependency. */
  outrun = false
  /** Whether a standalone pattern needs `startedAt` and `elapsed`, which cost a clock read. */
  measured: boolean

  private running = false
  private frame: Frame | undefined = undefined
  private present = Number.NaN
  private inherited: TimeLimit | undefined = undefined
  private standing: Standing | undefined = undefined
  private policyDeadline = Number.POSITIVE_INFINITY

  constructor(host: Host, work: AnyEffect, options: AdapterOptions, fiber: AnyFiber, restore: Restore) {
    this.host = host
    this.work = work
    this.options = options
    this.fiber = fiber
    this.context = fiber.context
    this.restore = restore
    this.clock = fiber.getRef(Clock.Clock)
    this.measured = host.timed
    if (host.settings.deadline < Number.POSITIVE_INFINITY) this.policyDeadline = this.now() + host.settings.deadline
  }

  /** The clock is read once between suspensions, however many stages ask. */
  now(): number {
    if (Number.isNaN(this.present)) this.present = nowOf(this.clock)
    return this.present
  }

  /** Time has passed since `now` was read. */
  tick(): void {
    this.present = Number.NaN
  }

  get timers(): Timers {
    return Timers.of(this.clock, this.fiber)
  }

  get timeLimit(): TimeLimit {
    this.inherited ??= this.fiber.getRef(CurrentTimeLimit)
    return this.inherited
  }

  /** The policy's deadline, or the moment that leaves a fallback its reserve. */
  get ownDeadline(): number {
    const { reserve } = this.options
    return reserve === undefined ? this.policyDeadline : Math.min(this.policyDeadline, this.timeLimit.stopsAt - reserve)
  }

  get deadline(): number {
    return Math.min(this.ownDeadline, this.timeLimit.deadline)
  }

  /** The time until the deadline, or until an enclosing timeout interrupts this call. */
  remaining(): number {
    return Math.min(this.deadline, this.timeLimit.stopsAt) - this.now()
  }

  get rank(): Rank {
    this.standing ??= this.fiber.getRef(CurrentStanding)
    return rankOf(this.options.priority ?? this.standing.priority)
  }

  get tenant(): string | undefined {
    this.standing ??= this.fiber.getRef(CurrentStanding)
    return this.options.tenant ?? this.standing.tenant
  }

  /** Whether the last attempt met a limit on its rate, which is the throttle's business. A 503 is more than that. */
  get overQuota(): boolean {
    return this.outcome === "overloaded" && this.host.settings.throttle !== undefined && statusOf(this.exit) !== 503
  }

  get timeout(): number {
    return this.options.timeout ?? this.host.settings.timeout
  }

  get idempotent(): boolean {
    return this.options.idempotent ?? this.host.settings.idempotent
  }

  /** Runs `step` however the effect ends. It is for stages, which are uninterruptible, so it is never skipped. */
  after(effect: AnyEffect, step: Then): AnyEffect {
    if (this.frame?.effect === effect) this.frame.add(step)
    else this.frame = new Frame(effect, step)
    return this.frame.effect
  }

  /** Blocks, interruptibly, and goes on with `then` if the wait succeeds. */
  wait<A>(effect: Effect.Effect<A, unknown>, then?: (value: A) => AnyEffect): AnyEffect {
    return this.after(this.restore(effect), (exit) => {
      this.tick()
      return Exit.isSuccess(exit) ? then?.(exit.value as A) : undefined
    })
  }

  emit(event: PolicyEvent): void {
    this.host.events.emit(event, this)
  }

  refuse({ error, exit }: ReadyRefusal): Exit.Exit<never, unknown> {
    this.emit({ _tag: "Refused", policy: this.host.name, key: this.options.key, error })
    return exit
  }

  /** A copy for an attempt that runs beside others, on a fiber of its own. */
  fork(fiber: AnyFiber, restore: Restore, speculative: boolean): Call {
    const fork = new Call(this.host, this.work, this.options, fiber, restore)
    fork.policyDeadline = this.policyDeadline
    fork.admission = this.admission
    fork.speculative = speculative
    return fork
  }

  /** Takes a fork's last attempt as its own. */
  adopt(fork: Call): void {
    this.ran = fork.ran
    this.outcome = fork.outcome
    this.exit = fork.exit
    this.startedAt = fork.startedAt
    this.elapsed = fork.elapsed
    this.abandoned = fork.abandoned
    this.attemptScope = fork.attemptScope
  }

  begin(): void {
    this.attempts++
    this.ran = true
    this.admission?.startLease(this)
    this.running = true
    if (this.measured) this.startedAt = this.now()
    this.options.onAttempt?.(this)
  }

  /** Ends the attempt that is running, if any. The first stage to see its exit does the work, once. */
  outcomeOf(exit: AnyExit, abandoned = false): Outcome {
    if (!this.running) return this.outcome
    this.running = false
    this.exit = exit
    this.tick()
    if (this.measured) this.elapsed = this.now() - this.startedAt
    this.abandoned = abandoned || (Exit.isFailure(exit) && (Cause.hasInterruptsOnly(exit.cause) || this.ranOut(exit)))
    if (this.abandoned) this.outcome = this.admission?.showsHang(this) ? "transient" : "ignored"
    else this.outcome = classify(this, exit)
    return this.outcome
  }

  /** A policy inside this one enforces our deadline too, and may be the first to notice it. */
  private ranOut(exit: AnyExit): boolean {
    return firstError(exit) instanceof DeadlineExceeded && this.now() + timerSlack >= this.deadline
  }

  /** For a scoped call that succeeded and then broke, as a stream or a body can: counts it as that failure instead. */
  failedLater(cause: Cause.Cause<unknown>): void {
    this.tick()
    if (!isFailure(classify(this, Exit.failCause(cause)))) return
    this.admission?.amend(this)
    reportLateFailure(this, cause)
  }
}
