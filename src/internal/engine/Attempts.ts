import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { DeadlineExceeded, TimedOut } from "../../Errors.ts"
import { firstError } from "../errors.ts"
import { makeError, readyRefusal } from "../raise.ts"
import { failedAs, TimedWork } from "../time/TimedWork.ts"
import type { AnyExit, Call } from "./Call.ts"
import { type AnyEffect, type Run, Slot, type Stage } from "./Stage.ts"

export interface AttemptCounts {
  /** Attempts that ended with a value, and with a failure of their own. */
  successful: number
  failed: number
  timedOut: number
  /** Calls whose deadline passed, during an attempt or before one. */
  deadlineExceeded: number
}

const userWork: Run = (call) => call.work

/** Gives each attempt of a scoped call its own scope, before any stage has taken something that the scope will hold. */
export const scopeAttempt: Stage = (call, next) => {
  if (call.options.scope === undefined) return next(call)
  const scope = Scope.forkUnsafe(call.options.scope)
  call.attemptScope = scope
  return Effect.onExitPrimitive(next(call), (exit) => (Exit.isFailure(exit) ? Scope.close(scope, exit) : undefined))
}

/** The innermost stage: runs the work, under the timeout and the deadline. */
export class Attempts {
  readonly counts: AttemptCounts = { successful: 0, failed: 0, timedOut: 0, deadlineExceeded: 0 }
  /** Around the user's effect alone. Unlike other stages, what it returns runs as the work does: interruptibly. */
  readonly work: Slot = new Slot()

  readonly run: Run = (call) => {
    if (!call.host.timed) return this.inline(call)
    const now = call.now()
    const { deadline } = call
    if (now >= deadline) return this.refuseLate(call)
    const { timeout } = call
    const until = Math.min(deadline, now + timeout)
    if (until === Number.POSITIVE_INFINITY) {
      return call.after(this.inline(call), (exit) => void this.count(call, exit))
    }
    const timed = new TimedWork(call.timers, call.timeLimit, call.ownDeadline)
    const conclude = (exit: AnyExit): AnyExit =>
      timed.cutShort(exit) ? this.expire(call, exit, until < deadline ? timeout : undefined) : this.count(call, exit)
    return call.restore(timed.run(() => this.begin(call), call.context, now, until, conclude))
  }

  refuseLate(call: Call): Effect.Effect<never, unknown> {
    this.counts.deadlineExceeded++
    return call.refuse(readyRefusal(makeError(DeadlineExceeded, { _tag: "DeadlineExceeded", policy: call.host.name })))
  }

  private inline(call: Call): AnyEffect {
    return call.restore(this.begin(call))
  }

  private begin(call: Call): AnyEffect {
    call.begin()
    const work = this.work.run(call, userWork)
    return call.attemptScope ? Scope.provide(work, call.attemptScope) : work
  }

  private count(call: Call, exit: AnyExit): AnyExit {
    call.outcomeOf(exit)
    if (Exit.isSuccess(exit)) this.counts.successful++
    else if (!call.abandoned) this.counts.failed++
    else if (firstError(exit) instanceof DeadlineExceeded) this.counts.deadlineExceeded++
    return exit
  }

  expire(call: Call, stopped: AnyExit, timeout: number | undefined): AnyExit {
    const policy = call.host.name
    const error =
      timeout === undefined
        ? makeError(DeadlineExceeded, { _tag: "DeadlineExceeded", policy })
        : makeError(TimedOut, { _tag: "TimedOut", policy, timeout: Duration.millis(timeout) })
    const exit = failedAs(Exit.fail(error), stopped)
    if (timeout === undefined) this.counts.deadlineExceeded++
    else this.counts.timedOut++
    call.outcomeOf(exit, timeout === undefined)
    call.emit({ _tag: "Expired", policy, key: call.options.key, error })
    return exit
  }
}
