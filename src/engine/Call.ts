import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { nowOf } from "../../schedules/internal/time.ts"
import { DeadlineExceeded } from "../Errors.ts"
import type * as Contract from "../extend/contract.ts"
import type { AnyEffect, AnyExit, AnyFiber, Permit } from "../extend/contract.ts"
import { makeError, type Refusal, refuse } from "../extend/Refusal.ts"
import { type Caller, CurrentCaller, type Rank, rankOf } from "../internal/caller.ts"
import { withoutSecrets } from "../internal/redact.ts"
import { CurrentTimeLimit, type TimeLimit } from "../internal/time/TimeLimit.ts"
import { Timers } from "../internal/time/Timers.ts"
import type { Attempts } from "./Attempts.ts"
import { expire } from "./expire.ts"
import { allowsAnother, type Frame, type Pipeline, type Stage, showsHang } from "./Frame.ts"
import { Hold } from "./Hold.ts"

export type Restore = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

const none = Number.POSITIVE_INFINITY

/** The policies whose faults have been logged. There would be one for every call. */
const faulty = new WeakSet<object>()

/** An adapter's work, which is made anew for each attempt. */
export class AttemptWork<A = unknown, E = unknown, R = never> {
  readonly make: (attempt: Contract.Attempt) => Effect.Effect<A, E, R>

  constructor(make: (attempt: Contract.Attempt) => Effect.Effect<A, E, R>) {
    this.make = make
  }
}

/** One passage through a policy's stages: a whole call, or one attempt that a driver has started. */
export class Call implements Contract.Attempt {
  readonly policy: Pipeline
  /** The policy's, as they were when the call began. */
  readonly stages: ReadonlyArray<Stage>
  readonly work: AnyEffect | AttemptWork
  readonly options: Contract.RunOptions
  /** A direct call replaces it once, when it gets a fiber of its own. */
  fiber: AnyFiber
  /** The caller's. A stream or a body can outlive its call's fiber, whose own context is then emptied. */
  readonly context: Context.Context<never>
  readonly clock: Clock.Clock
  /** Makes an effect as interruptible as the caller is. */
  readonly restore: Restore
  readonly timeLimit: TimeLimit
  /** The policy's deadline, or the moment that leaves a fallback its reserve. */
  readonly ownDeadline: number
  readonly key: string | undefined
  readonly speculative: boolean
  /** The attempts of the driver that started this one. */
  readonly siblings: Attempts | undefined
  /** The innermost frame of the passage that it was started from, which it does not leave. */
  readonly base: Frame | undefined
  readonly root: Call

  /** Whether a `DirectCall` is taking its steps, with no fiber. */
  direct = false
  /** The innermost stage that it has entered and not left. */
  top: Frame | undefined
  /** The attempts of the driver that has taken it over. */
  driven: Attempts | undefined = undefined
  /** NaN until the work starts, and where nothing needs it. */
  startedAt = Number.NaN
  held: Hold | undefined = undefined
  /** Every frame that it had entered when its work started. */
  passed: Frame | undefined = undefined
  /** Whether its work has made a protected call that is not idempotent, and may have taken effect. */
  hasNestedWrite = false
  private started = 0
  private knownCaller: Caller | undefined = undefined
  /** NaN until it is read. Undefined outside the engine's own steps, where time may pass unseen. */
  private present: number | undefined = Number.NaN

  constructor(
    policy: Pipeline,
    work: AnyEffect | AttemptWork,
    options: Contract.RunOptions,
    fiber: AnyFiber,
    restore: Restore,
    parent?: Call,
    chosen?: Contract.AttemptOptions
  ) {
    const continued = chosen?.shared ? undefined : parent
    this.policy = policy
    this.stages = parent ? parent.stages : policy.stages
    this.work = work
    this.options = options
    this.fiber = fiber
    this.context = fiber.context
    this.restore = restore
    this.clock = parent ? parent.clock : fiber.getRef(Clock.Clock)
    this.timeLimit = fiber.getRef(CurrentTimeLimit)
    this.key = chosen?.key ?? (parent ? parent.key : options.key)
    this.speculative = chosen?.speculative ?? parent?.speculative ?? false
    this.siblings = continued?.driven
    this.base = this.top = continued?.top
    this.root = parent ? parent.root : this
    this.ownDeadline = parent ? (continued?.ownDeadline ?? none) : this.deadlineAtStart()
  }

  /** The clock is read at most once in each of the engine's steps, however many patterns ask. */
  now(): number {
    if (this.present === undefined) return nowOf(this.clock)
    if (Number.isNaN(this.present)) this.present = nowOf(this.clock)
    return this.present
  }

  beginStep(): void {
    this.present = Number.NaN
  }

  endStep<A>(next: A): A {
    this.present = undefined
    return next
  }

  /** Whether it is the call itself, and not an attempt that a driver has started. */
  get isWhole(): boolean {
    return this.root === this
  }

  /** Whether its own work has started, and not that of a driver's attempt. Only a timed policy always knows. */
  get hasStarted(): boolean {
    return !Number.isNaN(this.startedAt)
  }

  countAttempt(): void {
    this.root.started++
  }

  get attempts(): number {
    return this.root.started
  }

  get timers(): Timers {
    return Timers.of(this.clock, this.fiber)
  }

  get deadline(): number {
    return Math.min(this.ownDeadline, this.timeLimit.deadline)
  }

  get depth(): number {
    return this.timeLimit.depth
  }

  remaining(): number {
    const until = Math.min(this.ownDeadline, this.timeLimit.stopsAt)
    return until === none ? none : until - this.now()
  }

  private get caller(): Caller {
    this.knownCaller ??= Context.get(this.context, CurrentCaller)
    return this.knownCaller
  }

  get rank(): Rank {
    return rankOf(this.options.priority ?? this.caller.priority)
  }

  get tenant(): string | undefined {
    return this.options.tenant ?? this.caller.tenant
  }

  get timeout(): number {
    return this.options.timeout ?? this.policy.settings.timeout
  }

  get idempotent(): boolean {
    return this.options.idempotent ?? this.policy.settings.idempotent
  }

  get superseded(): boolean {
    return this.siblings?.succeeded === true
  }

  get enclosing(): Call | undefined {
    return this.timeLimit.nearestAttempt as Call | undefined
  }

  allowsAnother(): boolean {
    return allowsAnother(this.top, this)
  }

  showsHang(): boolean {
    return showsHang(this.passed, this, this.now() - this.startedAt)
  }

  ownPermit<P extends Permit>(matches: (permit: Permit) => permit is P): P | undefined {
    for (let frame = this.passed; frame; frame = frame.outer) {
      if (frame.permit && matches(frame.permit)) return frame.permit
    }
    return undefined
  }

  enclosingPermit<P extends Permit>(matches: (permit: Permit) => permit is P): P | undefined {
    const { enclosing } = this
    return enclosing?.ownPermit(matches) ?? enclosing?.enclosingPermit(matches)
  }

  hold(dispose?: (exit: AnyExit) => Effect.Effect<void>): Hold {
    this.held ??= new Hold(this, this.policy, dispose)
    return this.held
  }

  refuseLate(): Refusal<DeadlineExceeded> {
    this.policy.counts.deadlineExceeded++
    return refuse(makeError(DeadlineExceeded, { _tag: "DeadlineExceeded", policy: this.policy.name }))
  }

  expire(): DeadlineExceeded {
    return expire(this.policy, this, undefined) as DeadlineExceeded
  }

  consult<In, Out>(option: string, callback: (input: In) => Out, input: In): Out | undefined {
    try {
      return callback(input)
    } catch (defect) {
      return this.reportFault(`\`${option}\` failed, so the default applies`, Cause.die(defect))
    }
  }

  /** A fault in a callback or a pattern must not cost the caller a result, such as the receipt for a charge. */
  reportFault(what: string, cause: Cause.Cause<unknown>): undefined {
    if (faulty.has(this.policy)) return
    faulty.add(this.policy)
    Effect.runForkWith(this.context)(
      Effect.logError(`${this.policy.name}: ${what}. This is logged once.`, withoutSecrets(cause))
    )
  }

  private deadlineAtStart(): number {
    const { reserve, resume } = this.options
    if (resume) return (resume.attempt as Call).ownDeadline
    const deadline = Math.min(this.policy.settings.deadline, this.options.deadline ?? none)
    const own = deadline === none ? none : this.now() + deadline
    return reserve === undefined ? own : Math.min(own, this.timeLimit.stopsAt - reserve)
  }
}
