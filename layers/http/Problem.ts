/** The error contract: what a caller is told when a request is refused or fails, as RFC 9457 problem details. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as ProblemDetails from "effect/http/ProblemDetails"
import * as Schema from "effect/Schema"
import * as Correlation from "./Correlation.ts"
import { problemCodes } from "./problemCodes.ts"
import { retriesWereSpent } from "./spentRetries.ts"
import * as WireHeaders from "./WireHeaders.ts"

/** Everything in it is shown to the caller, so it names no policy, host or cause. */
export interface Problem {
  readonly status: number
  /** A stable name for programs to match, in kebab case. */
  readonly code: string
  readonly title: string
  /** Whether sending the same request again may help. `false` is also sent as `x-should-retry: false`. */
  readonly retryable: boolean
  /** Sent as `Retry-After`, rounded up to whole seconds. A 429 or 503 without one says 1 second. */
  readonly retryAfter?: Duration.Duration | undefined
  readonly detail?: string | undefined
}

/** The JSON body of every problem, for clients to decode. */
export const Body: Schema.Struct<{
  readonly type: Schema.String
  readonly title: Schema.String
  readonly status: Schema.Int
  readonly code: Schema.String
  readonly correlationId: Schema.String
  readonly retryable: Schema.Boolean
  readonly detail: Schema.optionalKey<Schema.String>
}> = Schema.Struct({
  type: Schema.String,
  title: Schema.String,
  status: Schema.Int,
  code: Schema.String,
  correlationId: Schema.String,
  retryable: Schema.Boolean,
  detail: Schema.optionalKey(Schema.String)
})

const toResponse = (problem: Problem, correlationId: string): HttpServerResponse.HttpServerResponse => {
  const { status, code, title, retryable, retryAfter, detail } = problem
  const headers: Record<string, string> = { "cache-control": "no-store", [WireHeaders.correlationId]: correlationId }
  if (!retryable) headers[WireHeaders.shouldRetry] = "false"
  if (retryAfter !== undefined || status === 429 || status === 503) {
    const seconds = retryAfter !== undefined && Duration.isFinite(retryAfter) ? Duration.toSeconds(retryAfter) : 1
    headers["retry-after"] = String(Math.max(1, Math.ceil(seconds)))
  }
  const response = HttpServerResponse.jsonUnsafe(
    { type: `urn:problem-type:${code}`, title, status, code, correlationId, retryable, detail },
    { status, headers, contentType: ProblemDetails.contentType }
  )
  problemCodes.set(response.body, code)
  return response
}

/**
 * Answers the current request with a problem. Once the request has spent retries, no problem is `retryable`.
 *
 * @example
 * Problem.respond({ status: 409, code: "case-closed", title: "The case is closed", retryable: false })
 */
export const respond = (problem: Problem): Effect.Effect<HttpServerResponse.HttpServerResponse> =>
  Effect.withFiberSucceed((fiber) =>
    toResponse(
      retriesWereSpent(fiber.context) ? { ...problem, retryable: false } : problem,
      fiber.getRef(Correlation.Id) ?? crypto.randomUUID()
    )
  )
