/** Puts a protocol's calls under a policy: says how their results read, and holds an attempt open for a body or a stream. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { AttemptWork } from "../engine/Call.ts"
import { DirectCall } from "../engine/DirectCall.ts"
import { engineOf } from "../engine/handle.ts"
import { fromTask, type Task } from "../engine/Task.ts"
import type { Protect } from "../internal/service.ts"
import { CurrentTimeLimit } from "../internal/time/TimeLimit.ts"
import type { AnyExit, AnyFiber, Attempt, RunningPolicy, RunOptions } from "./contract.ts"

export { chainOf } from "../../schedules/internal/reader/chain.ts"
export { fieldOf } from "../../schedules/internal/reader/fields.ts"
export { nowOf } from "../../schedules/internal/time.ts"
export { fromTask, type Task, type TaskAttempt } from "../engine/Task.ts"
export { carriedError, firstError, isLocalRefusal } from "../internal/errors.ts"
export { quotasInHeaders } from "../internal/quotaHeaders.ts"
export { redact, redactCause, withoutSecrets } from "../internal/redact.ts"
export { type Report, ReportListener, reportOf, reportOfExit, shareReport } from "../internal/retryReport.ts"
export { failedAs } from "../internal/time/TimedWork.ts"
export { timerSlack } from "../internal/time/Timers.ts"
export type {
  AnyEffect,
  AnyExit,
  AnyFiber,
  Attempt,
  CallOptions,
  Hold,
  HoldTimer,
  Protocol,
  Result,
  RunningPolicy,
  RunOptions as Options
} from "./contract.ts"
export { awaitAllowed, waitOutRefusal } from "./waiting.ts"

/** A policy or a standalone pattern, which adds the errors `Failure` to its calls. */
export interface Protector<Failure> {
  readonly name: string
  readonly protect: Protect<Failure>
}

/** What an adapter is given: the instance, or the class that `Service` made, which then becomes a need. */
export const resolve = <P extends Protector<unknown>, Needs = never>(
  given: P | Effect.Effect<P, never, Needs>
): Effect.Effect<P, never, Needs> => (Effect.isEffect(given) ? given : Effect.succeed(given as P))

/** The policy's settings and events, and whether it has closed. */
export const inspect: (policy: Protector<unknown>) => RunningPolicy = engineOf

/** When the fiber's nearest deadline passes. It leaves out timeouts, which for a stream end at its first element. */
export const deadlineOf = (fiber: AnyFiber): number => fiber.getRef(CurrentTimeLimit).deadline

/**
 * One call under the policy. `work` runs for each attempt. This throws for a copy of a policy whose `protect` has been
 * replaced, since the replacement could be told nothing of the protocol, and might repeat a write.
 *
 * ```ts
 * Adapter.run(policy, (attempt) => send(request, Math.min(attempt.timeout, attempt.remaining())), { idempotent: request.safe, protocol })
 * ```
 */
export const run = <A, E, R, Failure>(
  policy: Protector<Failure>,
  work: (attempt: Attempt) => Effect.Effect<A, E, R>,
  options: RunOptions = {}
): Effect.Effect<A, E | Failure, R> => engineOf(policy).run(new AttemptWork(work), options)

/** Starts a call now, which may end before this returns. */
export type StartCall = (
  task: Task,
  options: RunOptions,
  onExit: (exit: AnyExit) => void
) => { interruptUnsafe(): void }

/** For callers outside Effect. The same as forking `run` on `fromTask(task)`, but a call that never waits has no fiber. */
export const direct = (policy: Protector<unknown>, context: Context.Context<never>): StartCall => {
  const engine = engineOf(policy)
  const idle = Effect.runForkWith(context)(Effect.never)
  return (task, options, onExit) => new DirectCall(engine, fromTask(task), options, idle, onExit)
}
