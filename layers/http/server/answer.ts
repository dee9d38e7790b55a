// Turns failures into problems.
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpServerError from "effect/http/HttpServerError"
import * as HttpServerRespondable from "effect/http/HttpServerRespondable"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Schema from "effect/Schema"
import { isResilienceError, type ResilienceError } from "../../../src/Errors.ts"
import { carriedError, isLocalRefusal, reportOf, withoutSecrets } from "../../../src/extend/Adapter.ts"
import { type DependencyFailure, dependencyFailure } from "../../internal/dependencyFailure.ts"
import { allowRetry } from "../idempotency/allowRetry.ts"
import * as Problem from "../Problem.ts"
import { noteRetriesSpent, retriesWereSpent } from "../spentRetries.ts"
import type { FailureLog } from "./FailureLog.ts"
import * as problems from "./problems.ts"
import { isBodyTooLarge } from "./requestBody.ts"

type Response = HttpServerResponse.HttpServerResponse

const kindOf = (error: ResilienceError): Problem.Problem => {
  switch (error._tag) {
    case "TimedOut":
      return problems.dependencyTimedOut
    case "DeadlineExceeded":
      return problems.deadlineExceeded
    case "CircuitOpen":
    case "Throttled":
    case "NoTargets":
      return problems.dependencyUnavailable
    case "BulkheadFull":
      return problems.overloaded
    case "RateLimited":
      // A peer's refusal is about our quota with it, not about the caller's with us.
      if (!isLocalRefusal(error) || error.reason === "StoreUnavailable") return problems.dependencyUnavailable
      if (error.reason === "Spent" || error.reason === "QueueFull") return problems.rateLimited
      return error.reason === "CostTooHigh" ? problems.tooCostly : problems.overloaded
  }
}

export const problemOf = (error: ResilienceError): Problem.Problem => ({
  ...kindOf(error),
  retryAfter: error.retryAfter
})

export const problemOfDependency = ({ timedOut, retryable }: DependencyFailure): Problem.Problem => ({
  ...(timedOut ? problems.dependencyTimedOut : problems.dependencyFailed),
  retryable
})

/** Answers a request whose handler never started. */
export const refuse = (problem: Problem.Problem): Effect.Effect<Response> =>
  Effect.andThen(allowRetry, Problem.respond(problem))

/** Whether Effect's server already knows what to answer, as it does for a bad request or an unknown route. */
const answersItself = (error: unknown): boolean =>
  HttpServerResponse.isHttpServerResponse(error) ||
  HttpServerRespondable.isRespondable(error) ||
  Schema.isSchemaError(error) ||
  Cause.isNoSuchElementError(error)

const clientLeft = (cause: Cause.Cause<unknown>): boolean =>
  Context.getOrUndefined(Cause.annotations(cause), HttpServerError.ClientAbort) === true

const errorsOf = (cause: Cause.Cause<unknown>): Array<unknown> =>
  cause.reasons.flatMap((reason) =>
    reason._tag === "Interrupt" ? [] : [carriedError(reason._tag === "Fail" ? reason.error : reason.defect)]
  )

/** A policy notes its spent retries on the request itself, unless it ran outside the request, as a shared cache does. */
const noteSpentRetries = (cause: Cause.Cause<unknown>, context: Context.Context<never>): boolean => {
  if (reportOf(cause)?.spent) noteRetriesSpent(context)
  return retriesWereSpent(context)
}

/** `undefined` where the answer is Effect's to give. */
const problemOfCause = (cause: Cause.Cause<unknown>, context: Context.Context<never>): Problem.Problem | undefined => {
  const retried = noteSpentRetries(cause, context)
  const errors = errorsOf(cause)
  if (errors.some(isBodyTooLarge)) return problems.bodyTooLarge
  if (errors.some(answersItself) || clientLeft(cause)) return undefined
  if (errors.length === 0) return problems.interrupted
  const ours = errors.find(isResilienceError)
  if (ours) return problemOf(ours)
  const failed = errors.map(dependencyFailure).find((failure) => failure !== undefined)
  if (failed) return problemOfDependency(failed)
  return retried ? problems.dependencyFailed : problems.internal
}

/** An error of the program's that gives its own response. Effect's errors hold no query, but this one may. */
const isOwnRespondable = (error: unknown): boolean =>
  HttpServerRespondable.isRespondable(error) &&
  !HttpServerError.isHttpServerError(error) &&
  !HttpServerResponse.isHttpServerResponse(error)

/** Effect's server sends a response that it finds among the defects, and logs, traces and reports the rest. */
const failWith = <E>(cause: Cause.Cause<unknown>, response: Response): Effect.Effect<never, E> =>
  Effect.failCause(Cause.combine(cause as Cause.Cause<E>, Cause.die(response)))

const failRedacted = <E>(cause: Cause.Cause<E>): Effect.Effect<never, E> => {
  const shown = withoutSecrets(cause)
  if (shown === cause) return Effect.failCause(cause)
  return Effect.flatMap(HttpServerError.causeResponse(cause), ([response]) => failWith<E>(shown, response))
}

/**
 * Resilience errors and bodies that are too large are expected, and become plain responses. Any other failure is logged
 * and fails on, so that Effect reports and traces it.
 */
export const answer = <E>(
  cause: Cause.Cause<E>,
  context: Context.Context<never>,
  log: FailureLog
): Effect.Effect<Response, E> => {
  const problem = problemOfCause(cause, context)
  if (problem === undefined)
    return errorsOf(cause).some(isOwnRespondable) ? failRedacted(cause) : Effect.failCause(cause)
  const response = Problem.respond(problem)
  if (errorsOf(cause).every((error) => isResilienceError(error) || isBodyTooLarge(error))) return response
  const shown = withoutSecrets(cause)
  return log.add(problem, shown).pipe(
    Effect.andThen(response),
    Effect.flatMap((response) => failWith<E>(shown, response))
  )
}

/** The response that the server would send for a failure. */
export const answerFor = (cause: Cause.Cause<unknown>): Effect.Effect<Response> =>
  Effect.contextWith((context: Context.Context<never>) => {
    const problem = problemOfCause(cause, context)
    return problem === undefined
      ? Effect.map(HttpServerError.causeResponse(cause), ([response]) => response)
      : Problem.respond(problem)
  })
