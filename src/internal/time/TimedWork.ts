import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { AnyExit } from "../engine/Call.ts"
import { CurrentTimeLimit, type Liftable, noTimeLimit, type TimeLimit } from "./TimeLimit.ts"
import type { Timer, Timers } from "./Timers.ts"

/** The error for work that ran out of time, with any defects that its finalizers raised as it stopped. */
export const failedAs = <E>(error: Exit.Exit<never, E>, stopped: AnyExit): Exit.Exit<never, E> =>
  Exit.isFailure(error) && Exit.isFailure(stopped) && Cause.hasDies(stopped.cause)
    ? Exit.failCause(Cause.fromReasons([...error.cause.reasons, ...stopped.cause.reasons.filter(Cause.isDieReason)]))
    : error

/**
 * Work on a child fiber that is interrupted when its time is up. The child never outlives the caller: however the
 * work ends, the caller goes on only once the child's finalizers have run.
 */
export class TimedWork implements Timer, TimeLimit {
  at = 0
  order = 0
  index = -1
  place: Timer["place"] = undefined
  readonly depth: number
  readonly firmDeadline: number
  readonly liftable: Liftable | undefined
  private interruptsAt: number
  private expired = false
  private readonly timers: Timers
  private outer: TimeLimit
  private child: Fiber.Fiber<unknown, unknown> | undefined = undefined
  private toCaller: ((exit: AnyExit) => void) | undefined = undefined
  private shields = 0

  /** `ownDeadline` is its own alone. It holds even if an earlier one that it inherits is lifted. */
  constructor(timers: Timers, outer: TimeLimit, ownDeadline: number, liftable = outer.liftable) {
    this.timers = timers
    this.outer = outer
    this.firmDeadline = Math.min(ownDeadline, outer.firmDeadline)
    this.liftable = liftable
    this.interruptsAt = outer.stopsAt
    this.depth = outer.depth + 1
  }

  get deadline(): number {
    return this.liftable ? Math.min(this.firmDeadline, this.liftable.deadline) : this.firmDeadline
  }

  get stopsAt(): number {
    return Math.min(this.interruptsAt, this.deadline)
  }

  /** Once `start` has run, `conclude` runs exactly once, even if the caller has left, and must not throw. */
  run<A, E>(
    start: () => Effect.Effect<unknown, unknown>,
    context: Context.Context<never>,
    now: number,
    until: number,
    conclude: (exit: AnyExit) => Exit.Exit<A, E>
  ): Effect.Effect<A, E> {
    return Effect.callback((resume) => {
      this.interruptsAt = Math.min(this.interruptsAt, until)
      const child = Effect.runForkWith(Context.add(context, CurrentTimeLimit, this))(start())
      const exit = child.pollUnsafe()
      if (exit !== undefined) {
        this.end()
        return resume(conclude(exit))
      }
      this.child = child
      this.timers.set(this, until, now, this.depth)
      this.handBack((exit) => resume(conclude(exit)), child)
      return Effect.suspend(() => Fiber.interrupt(child))
    })
  }

  /** Whether it was our interruption that ended the work. Work that reached its own end keeps its result. */
  cutShort(exit: AnyExit): boolean {
    return this.expired && Exit.isFailure(exit) && Cause.hasInterrupts(exit.cause)
  }

  fire(): void {
    this.expired = true
    if (this.shields === 0) this.child?.interruptUnsafe()
  }

  shield(): () => void {
    // Time ran out during the last shielded step, so the next does not start.
    if (this.expired) this.fire()
    const unshieldOuter = this.outer.shield()
    this.shields++
    return () => {
      this.shields--
      // One turn of the scheduler lets work that has nothing left to wait for return its value.
      if (this.expired) this.child?.currentDispatcher.scheduleTask(() => this.fire(), 0)
      unshieldOuter()
    }
  }

  /**
   * The observer reaches the caller only through a field that is then cleared. Under load V8 allocates a fiber's list of
   * observers in the old generation, where a dead one would keep the whole call from being collected young.
   */
  private handBack(toCaller: (exit: AnyExit) => void, child: Fiber.Fiber<unknown, unknown>): void {
    this.toCaller = toCaller
    child.addObserver((exit) => this.childEnded(exit))
  }

  private childEnded(exit: AnyExit): void {
    const { toCaller } = this
    this.timers.cancel(this)
    if (Exit.isFailure(exit) && !this.expired && Cause.hasInterrupts(exit.cause)) this.timers.stopIfIdle()
    this.end()
    toCaller?.(exit)
  }

  // A fiber that the work forked and left behind still holds this limit in its context.
  private end(): void {
    this.interruptsAt = Number.POSITIVE_INFINITY
    this.outer = noTimeLimit
    this.child = undefined
    this.toCaller = undefined
  }
}
