// Turns failures into problems.
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpClientError from "effect/http/HttpClientError"
import * as HttpServerError from "effect/http/HttpServerError"
import * as HttpServerRespondable from "effect/http/HttpServerRespondable"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Schema from "effect/Schema"
import { isResilienceError, type ResilienceError } from "../../../src/Errors.ts"
import { carriedError, isLocalRefusal } from "../../../src/internal/errors.ts"
import { reportOf } from "../../../src/internal/retry/report.ts"
import { allowRetry } from "../idempotency/allowRetry.ts"
import * as Problem from "../Problem.ts"
import { noteRetriesSpent, retriesWereSpent } from "../spentRetries.ts"
import type { FailureLog } from "./FailureLog.ts"
import * as problems from "./problems.ts"

type Response = HttpServerResponse.HttpServerResponse

const kindOf = (error: ResilienceError): Problem.Problem => {
  switch (error._tag) {
    case "TimedOut":
      return problems.dependencyTimedOut
    case "DeadlineExceeded":
      return problems.deadlineExceeded
    case "CircuitOpen":
    case "Throttled":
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
  cause.reasons.some((reason) => reason.annotations.has(HttpServerError.ClientAbort.key))

const errorsOf = (cause: Cause.Cause<unknown>): Array<unknown> =>
  cause.reasons.flatMap((reason) =>
    reason._tag === "Interrupt" ? [] : [carriedError(reason._tag === "Fail" ? reason.error : reason.defect)]
  )

/** Policies report to the request as they give up, but a failure may also come from a fiber outside it. */
const noteSpentRetries = (cause: Cause.Cause<unknown>, context: Context.Context<never>): boolean => {
  if (reportOf(cause)?.spent) noteRetriesSpent(context)
  return retriesWereSpent(context)
}

/** `undefined` where the answer is Effect's to give. */
const problemOfCause = (cause: Cause.Cause<unknown>, context: Context.Context<never>): Problem.Problem | undefined => {
  const retried = noteSpentRetries(cause, context)
  const errors = errorsOf(cause)
  if (errors.some(answersItself) || clientLeft(cause)) return undefined
  if (errors.length === 0) return problems.interrupted
  const ours = errors.find(isResilienceError)
  if (ours) return problemOf(ours)
  return retried || errors.some(HttpClientError.isHttpClientError) ? problems.dependencyFailed : problems.internal
}

/**
 * Resilience errors are expected under stress and become plain responses. Any other failure is logged and goes on, so
 * that it is reported and traced, with its problem attached in the way that Effect's server looks for.
 */
export const answer = <E>(
  cause: Cause.Cause<E>,
  context: Context.Context<never>,
  log: FailureLog
): Effect.Effect<Response, E> => {
  const problem = problemOfCause(cause, context)
  if (problem === undefined) return Effect.failCause(cause)
  const response = Problem.respond(problem)
  if (errorsOf(cause).every(isResilienceError)) return response
  return log.add(problem, cause).pipe(
    Effect.andThen(response),
    Effect.flatMap((response) => Effect.failCause(Cause.combine(cause, Cause.die(response))))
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
