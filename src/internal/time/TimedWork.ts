import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { TimeLimit } from "./TimeLimit.ts"
import { afterStall, type Timer, type Timers } from "./Timers.ts"

type AnyExit = Exit.Exit<unknown, unknown>

/** A fiber, or work that runs without one. */
interface Child extends Partial<Pick<Fiber.Fiber<unknown>, "currentDispatcher">> {
  interruptUnsafe(by?: number): void
}

type OnEnd = (exit: AnyExit) => void

/** The error for work that ran out of time, with any defects that its finalizers raised as it stopped. */
export const failedAs = <E>(error: Exit.Exit<never, E>, stopped: AnyExit): Exit.Exit<never, E> =>
  Exit.isFailure(error) && Exit.isFailure(stopped) && Cause.hasDies(stopped.cause)
    ? Exit.failCause(Cause.fromReasons([...error.cause.reasons, ...stopped.cause.reasons.filter(Cause.isDieReason)]))
    : error

/**
 * Work on a child fiber that is interrupted when its time is up. The child never outlives the caller: however the
 * work ends, the caller goes on only once the child's finalizers have run.
 */
export class TimedWork extends TimeLimit implements Timer {
  at = 0
  order = 0
  index = -1
  place: Timer["place"] = undefined
  /** While it runs. */
  child: Child | undefined = undefined
  private expired: "timeout" | "deadline" | undefined = undefined
  private readonly timers: Timers
  private readonly stalledBefore: number
  private timeout = Number.POSITIVE_INFINITY
  private enforcesDeadline = true
  private extended = false
  private onEnd: OnEnd | undefined = undefined
  private shields = 0

  constructor(timers: Timers, outer: TimeLimit, deadline: number, attempt?: unknown) {
    super(outer, deadline, attempt)
    this.timers = timers
    this.stalledBefore = timers.stalledFor
  }

  /** Ends as the work does, with an interruption if its time ran out. A caller who is interrupted must run `stop`, in `onInterrupt` or later. */
  run(
    work: Effect.Effect<unknown, unknown>,
    context: Context.Context<never>,
    now: number,
    timeout: number,
    enforcesDeadline = true,
    onInterrupt?: Effect.Effect<void>
  ): Effect.Effect<unknown, unknown> {
    this.begin(now, timeout, enforcesDeadline)
    return Effect.callback((resume) => {
      this.fork(work, context, now, resume)
      return onInterrupt
    })
  }

  /** Interrupts the work of `run` and waits for its finalizers. Undefined if it has ended. */
  stop(): Effect.Effect<void> | undefined {
    return Fiber.isFiber(this.child) ? Fiber.interrupt(this.child) : undefined
  }

  begin(now: number, timeout: number, enforcesDeadline = true): void {
    this.timeout = timeout
    this.timeoutAt = now + timeout
    this.enforcesDeadline = enforcesDeadline
  }

  /** Starts the work on a child fiber. `onEnd` may be called before this returns. */
  fork(work: Effect.Effect<unknown, unknown>, context: Context.Context<never>, now: number, onEnd: OnEnd): void {
    const child = Effect.runForkWith(this.inside(context))(work)
    this.exit = child.pollUnsafe()
    if (this.exit === undefined) {
      this.watch(child, now, onEnd)
      // It reaches the caller only through a field that is then cleared. Under load V8 allocates a fiber's list of
      // observers in the old generation, where a dead one would keep the whole call from being collected young.
      child.addObserver((exit) => this.childEnded(exit))
    } else {
      this.end()
      onEnd(this.exit)
    }
  }

  /** Interrupts the child when the time is up, unless `childEnded` comes first. */
  watch(child: Child, now: number, onEnd: OnEnd): void {
    this.child = child
    this.onEnd = onEnd
    this.timers.set(this, this.dueAt, now, this.depth)
  }

  /** How long our own event loop has stalled since the work began. */
  get stalledFor(): number {
    return this.timers.stalledFor - this.stalledBefore
  }

  /** Which limit interrupted the work, if one did. Work that reached its own end keeps its result. */
  get cutShortBy(): "timeout" | "deadline" | undefined {
    return this.expired && this.exit && Exit.hasInterrupts(this.exit) ? this.expired : undefined
  }

  fire(now: number, stalled: number): void {
    const { dueAt, deadline } = this
    const isTimeout = !this.enforcesDeadline || this.timeoutAt < deadline
    if (dueAt > this.at) {
      // The deadline that the timer was set for has ended with the call that it belonged to.
      this.timers.set(this, dueAt, now, this.depth)
    } else if (stalled > 0 && !this.extended) {
      this.extended = true
      const owed = afterStall(now, stalled, this.timeout, deadline)
      if (isTimeout && owed < deadline) this.timeoutAt = owed
      this.timers.set(this, owed, now, this.depth)
    } else {
      this.expired = isTimeout ? "timeout" : "deadline"
      this.interrupt()
    }
  }

  override shield(): () => void {
    // Time ran out during the last shielded step, so the next does not start.
    if (this.expired) this.interrupt()
    const unshieldOuter = super.shield()
    this.shields++
    return () => {
      this.shields--
      // One turn of the scheduler lets work that has nothing left to wait for return its value.
      if (this.expired) this.child?.currentDispatcher?.scheduleTask(() => this.interrupt(), 0)
      unshieldOuter()
    }
  }

  private get dueAt(): number {
    return this.enforcesDeadline ? Math.min(this.timeoutAt, this.deadline) : this.timeoutAt
  }

  private interrupt(): void {
    if (this.shields === 0) this.child?.interruptUnsafe()
  }

  childEnded(exit: AnyExit): void {
    const { onEnd } = this
    this.timers.cancel(this)
    if (!this.expired && Exit.hasInterrupts(exit)) this.timers.stopIfIdle()
    this.exit = exit
    this.child = this.onEnd = undefined
    this.end()
    onEnd?.(exit)
  }
}
