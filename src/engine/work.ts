// The innermost step of a call: the user's effect, under the timeout and the deadline.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { DeadlineExceeded } from "../Errors.ts"
import type { AnyEffect, AnyExit } from "../extend/contract.ts"
import { firstError } from "../internal/errors.ts"
import { failedAs, TimedWork } from "../internal/time/TimedWork.ts"
import { TimeLimit } from "../internal/time/TimeLimit.ts"
import { timerSlack } from "../internal/time/Timers.ts"
import { AttemptWork, type Call } from "./Call.ts"
import { expire } from "./expire.ts"
import { showsHang } from "./Frame.ts"
import { Result, readingOf } from "./Result.ts"
import { TaskWork } from "./Task.ts"

const none = Number.POSITIVE_INFINITY
const interrupted = readingOf("ignored", "an interruption")
const hung = readingOf("transient", "a call that hung")

/** Tells the permits that the work starts, and gives the effect to run. */
export const start = (call: Call): AnyEffect => {
  const given = call.work
  let work = given instanceof AttemptWork ? Effect.suspend(() => given.make(call)) : given
  let measured = call.policy.timed
  call.countAttempt()
  call.passed = call.top
  for (let frame = call.top; frame; frame = frame.outer) {
    const { permit } = frame
    if (permit === undefined) continue
    measured ||= permit.needsElapsed === true
    const replacement = permit.start?.(call, work)
    if (replacement !== undefined && Effect.isEffect(replacement)) work = replacement as AnyEffect
  }
  if (measured) call.startedAt = call.now()
  return work
}

/** A policy inside this one enforces our deadline too, and may be the first to notice it. */
const wasAbandoned = (call: Call, exit: AnyExit): boolean =>
  Exit.isFailure(exit) &&
  (Cause.hasInterruptsOnly(exit.cause) ||
    (firstError(exit) instanceof DeadlineExceeded && call.now() + timerSlack >= call.deadline))

const judge = (call: Call, exit: AnyExit, abandoned: boolean, stalled: number): Result => {
  const elapsed = Number.isNaN(call.startedAt) ? 0 : Math.max(0, call.now() - call.startedAt - stalled)
  const reading = abandoned
    ? showsHang(call.passed, call, elapsed)
      ? hung
      : interrupted
    : call.policy.read(call, exit)
  return new Result(call, exit, call.passed, reading, abandoned, elapsed, call.held)
}

const ended = (call: Call, exit: AnyExit, stalled = 0): Result => {
  const result = judge(call, exit, wasAbandoned(call, exit), stalled)
  const { counts, timed } = call.policy
  if (!timed) return result
  if (Exit.isSuccess(exit) && call.held?.closed === false) call.held.uncounted = true
  else if (Exit.isSuccess(exit)) counts.successful++
  else if (!result.abandoned) counts.failed++
  else if (firstError(exit) instanceof DeadlineExceeded) counts.deadlineExceeded++
  return result
}

/** `seen` is what the caller got: its own interruption, if it left before the work ended. */
const timedEnded = (call: Call, timed: TimedWork, seen: AnyExit): Result => {
  const { exit = seen, cutShortBy, stalledFor: stalled } = timed
  const error = cutShortBy && expire(call.policy, call, cutShortBy === "timeout" ? call.timeout : undefined)
  const result = error
    ? judge(call, failedAs(Exit.fail(error), exit), cutShortBy === "deadline", stalled)
    : ended(call, exit, stalled)
  return seen === exit || Exit.isSuccess(seen) || (Exit.isFailure(exit) && seen.cause === exit.cause)
    ? result
    : result.withExit(seen, result.reading, true)
}

export const finish = (call: Call, limit: TimeLimit | undefined, exit: AnyExit): Result => {
  call.beginStep()
  try {
    if (limit instanceof TimedWork) {
      call.held?.keepEnclosing(limit)
      return timedEnded(call, limit, exit)
    }
    if (limit) {
      limit.end()
      call.held?.keepEnclosing(limit)
      call.fiber.setContext(call.context)
    }
    return ended(call, exit)
  } catch (defect) {
    return new Result(call, Exit.die(defect), call.passed, readingOf("fatal", "a defect"), false, 0, call.held)
  }
}

/** Only a standalone pattern whose one permit says so can do without. */
const needsNesting = ({ policy, work, isWhole, top }: Call): boolean =>
  policy.timed || work instanceof TaskWork || !isWhole || top?.permit?.needsNesting !== false || top.outer !== undefined

/** Runs what `start` gave, and goes on with its result however it ends. `then` is called in a step of the engine. */
export const runStarted = (call: Call, work: AnyEffect, then: (call: Call, result: Result) => AnyEffect): AnyEffect => {
  const { timeout, context } = call
  let running = work
  let limit: TimeLimit | undefined
  if (call.policy.timed && (timeout < none || call.deadline < none)) {
    const timed = new TimedWork(call.timers, call.timeLimit, call.ownDeadline, call)
    running = timed.run(running, context, call.now(), timeout)
    limit = timed
  } else if (needsNesting(call)) {
    // Calls that the work makes find their enclosing attempt in the context. This is `provideService` with no frame.
    limit = new TimeLimit(call.timeLimit, none, call)
    call.fiber.setContext(limit.inside(context))
  }
  return Effect.matchCauseEffect(call.restore(running), {
    onSuccess: (value) => call.endStep(then(call, finish(call, limit, limit?.exit ?? Exit.succeed(value)))),
    onFailure: (cause) => {
      const goOn = (): AnyEffect => call.endStep(then(call, finish(call, limit, Exit.failCause(cause))))
      const stopping = limit instanceof TimedWork ? limit.stop() : undefined
      return stopping ? Effect.flatMap(stopping, goOn) : goOn()
    }
  })
}
