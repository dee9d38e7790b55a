import * as Effect from "effect/Effect"
import { chainOf } from "../../schedules/internal/reader/chain.ts"
import { isResilienceError } from "../../src/Errors.ts"
import * as Correlation from "../http/Correlation.ts"
import * as Problem from "../http/Problem.ts"
import { problemOf } from "../http/server/answer.ts"
import * as problems from "../http/server/problems.ts"
import { isCorrelationId } from "../http/WireHeaders.ts"
import { PolicyClosed } from "./errors.ts"
import { spentRetries } from "./internal/plain.ts"

export interface ErrorResponse {
  readonly status: number
  readonly headers: Record<string, string>
  /** RFC 9457 problem details, as JSON. It names no policy, host or cause. */
  readonly body: string
}

const problemFor = (error: unknown): Problem.Problem | undefined => {
  if (error instanceof PolicyClosed) return problems.shuttingDown
  if (!isResilienceError(error)) return undefined
  return spentRetries.has(error) ? { ...problemOf(error), retryable: false } : problemOf(error)
}

/**
 * What this package's own server would answer for one of our errors, even if an SDK has wrapped it. Any other error
 * gives `undefined`. A `correlationId` that is unfit for a header is replaced.
 *
 * ```ts
 * const answer = toResponse(error)
 * if (answer) response.writeHead(answer.status, answer.headers).end(answer.body)
 * ```
 */
export const toResponse = (
  error: unknown,
  { correlationId }: { readonly correlationId?: string | undefined } = {}
): ErrorResponse | undefined => {
  const problem = chainOf(error).map(problemFor).find(Boolean)
  if (problem === undefined) return undefined
  const id = correlationId !== undefined && isCorrelationId(correlationId) ? correlationId : undefined
  const { status, headers, body } = Effect.runSync(Effect.provideService(Problem.respond(problem), Correlation.Id, id))
  const { "content-length": _, ...rest } = headers
  return {
    status,
    headers: Object.fromEntries(Object.entries(rest)),
    body: body._tag === "Uint8Array" ? new TextDecoder().decode(body.body) : ""
  }
}
