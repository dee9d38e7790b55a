// A call that takes the engine's steps itself, and has a fiber for them only from the first step that must wait: in a
// queue, for a driver, or for a store. Outside Effect that saves two fibers, which would cost more than all of its
// patterns. Inside, a call whose work has a child fiber anyway takes one operation of the caller's, and not five.
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { AnyEffect, AnyExit, AnyFiber, RunOptions } from "../extend/contract.ts"
import { TimedWork } from "../internal/time/TimedWork.ts"
import { Call } from "./Call.ts"
import type { Pipeline } from "./Frame.ts"
import { enter, fail, leave, reachedWork } from "./run.ts"
import { RunningTask, type TaskAttempt, TaskWork } from "./Task.ts"
import { finish, runStarted, start } from "./work.ts"

/** Of the engine's steps, only an exit has a tag. `Exit.isExit` serves the whole program, and costs as much as a pattern. */
const isExit = (step: AnyEffect): step is AnyExit => "_tag" in step

const defectsOf = (exit: AnyExit): Effect.Effect<void> =>
  Exit.isFailure(exit) && Cause.hasDies(exit.cause)
    ? Exit.failCause(Cause.fromReasons(exit.cause.reasons.filter(Cause.isDieReason)))
    : Exit.void

/** Lets go of the observer once it has been called, for the reason given in `TimedWork.fork`. */
const observeBriefly = (fiber: AnyFiber, observer: ((exit: AnyExit) => void) | undefined): void => {
  fiber.addObserver((exit) => {
    observer?.(exit)
    observer = undefined
  })
}

export class DirectCall implements TaskAttempt {
  readonly attempt: Call
  /** Undefined once the call has ended. */
  private onExit: ((exit: AnyExit) => void) | undefined
  private limit: TimedWork | undefined = undefined
  private fiber: AnyFiber | undefined = undefined
  private interrupted = false

  /** `caller` gives patterns their services until the call has a fiber of its own, so it must outlive the call. */
  constructor(
    policy: Pipeline,
    work: AnyEffect,
    options: RunOptions,
    caller: AnyFiber,
    onExit: (exit: AnyExit) => void
  ) {
    const call = new Call(policy, work, options, caller, Effect.interruptible)
    this.attempt = call
    this.onExit = onExit
    call.direct = true
    const entered = policy.refuseAtOnce(options) ?? enter(call, 0)
    if (entered === reachedWork) this.startWork()
    else this.goOn(entered)
  }

  get context(): Context.Context<never> {
    return (this.limit as TimedWork).inside(this.attempt.context)
  }

  end(exit: AnyExit): void {
    this.limit?.childEnded(exit)
  }

  /** As interrupting the caller's fiber would. */
  interruptUnsafe(by?: number): void {
    this.interrupted = true
    if (this.fiber) this.fiber.interruptUnsafe(by)
    else this.limit?.child?.interruptUnsafe(by)
  }

  /** For a caller who is interrupted: waits for the call to end, and fails with any defects that it raised as it did. */
  stop(caller: AnyFiber): Effect.Effect<void> {
    return Effect.callback((stopped) => {
      if (this.onExit === undefined) return stopped(Effect.void)
      this.onExit = (exit) => stopped(defectsOf(exit))
      this.interruptUnsafe(caller.id)
    })
  }

  private startWork(): void {
    const { attempt: call } = this
    let work: AnyEffect
    try {
      work = start(call)
    } catch (defect) {
      this.goOn(fail(call, Exit.die(defect)))
      return
    }
    // A standalone pattern enforces no time limit.
    if (call.policy.timed) this.runTimed(work)
    else this.goOn(Effect.suspend(() => runStarted(call, work, leave)))
  }

  private runTimed(work: AnyEffect): void {
    const { attempt: call } = this
    const now = call.endStep(call.now())
    const limit = new TimedWork(call.timers, call.timeLimit, call.ownDeadline, call)
    const onEnd = (exit: AnyExit): void => this.goOn(this.workEnded(limit, exit))
    this.limit = limit
    limit.begin(now, call.timeout)
    if (work instanceof TaskWork) limit.watch(new RunningTask(work.task(this)), now, onEnd)
    else limit.fork(work, call.context, now, onEnd)
  }

  private workEnded(limit: TimedWork, exit: AnyExit): AnyEffect {
    const { attempt: call } = this
    try {
      // A caller who left gets its own interruption, even if the time ran out as the work stopped.
      return leave(call, finish(call, limit, this.interrupted ? Exit.interrupt() : exit))
    } catch (defect) {
      return Exit.die(defect)
    }
  }

  private goOn(next: AnyEffect): void {
    this.attempt.endStep(next)
    if (isExit(next)) this.exit(next)
    else this.continueOnFiber(next)
  }

  private continueOnFiber(next: AnyEffect): void {
    const { attempt: call } = this
    call.direct = false
    const rest = Effect.withFiber((fiber) => {
      this.fiber = call.fiber = fiber
      if (this.interrupted) fiber.interruptUnsafe()
      return next
    })
    observeBriefly(Effect.runForkWith(call.context)(rest, { uninterruptible: true }), (exit) => this.exit(exit))
  }

  private exit(exit: AnyExit): void {
    const { onExit } = this
    this.onExit = undefined
    onExit?.(exit)
  }
}
