// Work that reports its own end, as a promise does, and so needs no fiber.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Effectable from "effect/Effectable"
import * as Fiber from "effect/Fiber"
import type { AnyEffect, AnyExit, AnyFiber, Attempt } from "../extend/contract.ts"
import { CurrentTimeLimit } from "../internal/time/TimeLimit.ts"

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

/** A direct call starts the task itself. Run as an Effect, it finds its attempt in the context. */
export class TaskWork extends Effectable.Class<unknown, unknown> {
  readonly task: Task

  constructor(task: Task) {
    super()
    this.task = task
  }

  asEffect(): AnyEffect {
    return Effect.callback((resume) => {
      const fiber = Fiber.getCurrent() as AnyFiber
      const attempt = fiber.getRef(CurrentTimeLimit).attempt as Attempt
      let end: (exit: AnyExit) => void = resume
      let ended = false
      const stop = this.task({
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
  }
}

/** Stands where a child fiber would. A class, not a literal, for the reason given in `Frame`. */
export class RunningTask {
  readonly interruptUnsafe: () => void

  constructor(stop: () => void) {
    this.interruptUnsafe = stop
  }
}

/** The task as the work of an ordinary call. */
export const fromTask = (task: Task): AnyEffect => new TaskWork(task)
