// A call from outside Effect. Two fibers would cost more than all of its patterns, so it takes the engine's steps
// itself, and has a fiber only from the first step that must wait: in a queue, for a driver, or for a store.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { AnyEffect, AnyExit, AnyFiber, Attempt, RunOptions } from "../extend/contract.ts"
import { TimedWork } from "../internal/time/TimedWork.ts"
import { CurrentTimeLimit } from "../internal/time/TimeLimit.ts"
import { Call } from "./Call.ts"
import type { Engine } from "./Engine.ts"
import { enter, fail, leave, reachedWork } from "./run.ts"
import { finish, runStarted, start } from "./work.ts"

/** One attempt, as a `Task` sees it. */
export interface TaskAttempt {
  readonly attempt: Attempt
  /** For the calls that the work makes. */
  readonly context: Context.Context<never>
  /** To be called exactly once, and not before the task has returned. */
  end(exit: AnyExit): void
}

/**
 * Starts one attempt of work that reports its own end, as a promise does. It returns the way to stop it, after which the
 * work calls `end` with an interruption as soon as it can. Neither function may throw, and stopping twice must do no harm.
 */
export type Task = (attempt: TaskAttempt) => () => void

/** The task as the work of an ordinary call. It finds its attempt in the context, so give the call `needsNesting`. */
export const fromTask = (task: Task): AnyEffect =>
  Effect.callback((resume) => {
    const fiber = Fiber.getCurrent() as AnyFiber
    const attempt = fiber.getRef(CurrentTimeLimit).attempt as Attempt
    let end: (exit: AnyExit) => void = resume
    let ended = false
    const stop = task({
      attempt,
      context: fiber.context,
      end: (exit) => {
        ended = true
        end(exit)
      }
    })
    return Effect.callback((stopped) => {
      end = () => stopped(Effect.void)
      if (ended) stopped(Effect.void)
      else stop()
    })
  })

export class DirectCall implements TaskAttempt {
  readonly attempt: Call
  private readonly task: Task
  private readonly onExit: (exit: AnyExit) => void
  private limit: TimedWork | undefined = undefined
  private fiber: AnyFiber | undefined = undefined
  private interrupted = false

  /** `idle` is a fiber that never ends. It gives patterns the caller's services until the call has a fiber of its own. */
  constructor(engine: Engine, task: Task, options: RunOptions, idle: AnyFiber, onExit: (exit: AnyExit) => void) {
    const nesting = engine.timed ? options : { ...options, needsNesting: true }
    const call = new Call(engine, fromTask(task), nesting, idle, Effect.interruptible)
    this.attempt = call
    this.task = task
    this.onExit = onExit
    call.direct = true
    const entered = engine.refuseAtOnce(options) ?? enter(call, 0)
    const next = entered === reachedWork ? this.startWork() : entered
    if (next) this.goOn(next)
  }

  get context(): Context.Context<never> {
    return (this.limit as TimedWork).inside(this.attempt.context)
  }

  end(exit: AnyExit): void {
    const { attempt: call } = this
    const limit = this.limit as TimedWork
    limit.childEnded(exit)
    // A caller who left gets its own interruption, even if the time ran out as the work stopped.
    this.goOn(leave(call, finish(call, limit, this.interrupted ? Exit.interrupt() : exit)))
  }

  /** As interrupting the caller's fiber would. */
  interruptUnsafe(): void {
    this.interrupted = true
    if (this.fiber) this.fiber.interruptUnsafe()
    else this.limit?.interrupt()
  }

  /** Returns the next step, unless the task is now running. */
  private startWork(): AnyEffect | undefined {
    const { attempt: call } = this
    try {
      const work = start(call)
      // A pattern has put an Effect in the work's place, or it is a standalone one, which enforces no time limit.
      if (work !== call.work || !call.policy.timed) return Effect.suspend(() => runStarted(call, work, leave))
    } catch (defect) {
      return fail(call, Exit.die(defect))
    }
    const now = call.endStep(call.now())
    this.limit = new TimedWork(call.timers, call.timeLimit, call.ownDeadline, call)
    this.limit.begin(now, call.timeout)
    this.limit.watch({ interruptUnsafe: this.task(this) }, now)
    return undefined
  }

  private goOn(next: AnyEffect): void {
    const { attempt: call } = this
    call.endStep(next)
    if (Exit.isExit(next)) {
      this.onExit(next)
      return
    }
    call.direct = false
    const rest = Effect.withFiber((fiber) => {
      this.fiber = call.fiber = fiber
      if (this.interrupted) fiber.interruptUnsafe()
      return next
    })
    Effect.runForkWith(call.context)(rest, { uninterruptible: true }).addObserver(this.onExit)
  }
}
