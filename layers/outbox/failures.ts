// What one failed call says about its message.
import { format } from "effect/Formatter"
import { redact } from "../../src/extend/Adapter.ts"
import * as Outcome from "../../src/Outcome.ts"

export interface Failure {
  /** Or the value that the policy counted as a failure. */
  readonly error: unknown
  /** As the policy judges it, with its `expected` and `classify`. */
  readonly outcome: Outcome.Outcome
  /** As it reads without them. */
  readonly reading: Outcome.Reading
}

/** Bad Request, Content Too Large, Unsupported Media Type and Unprocessable Content. */
const statusesAboutContent = new Set([400, 413, 415, 422])

/** Unauthorized and Proxy Authentication Required. */
const statusesAboutCredentials = new Set([401, 407])

const asksForRetry = ({ outcome, reading }: Failure): boolean =>
  Outcome.isFailure(outcome) || outcome === "conflict" || reading.retryAfter !== undefined

/** Whether it says that our credentials have lapsed or our quota is gone, which is no fault of the message. */
export const blamesAccount = ({ outcome, reading }: Failure): boolean =>
  outcome === "exhausted" || statusesAboutCredentials.has(reading.status ?? 0)

/**
 * Whether the same message could never succeed. A 401, 404 or 409 is not such an answer: an expired token or a bad
 * deployment gives one to every message.
 */
export const blamesMessage = (failure: Failure): boolean => {
  const { outcome, reading } = failure
  if (asksForRetry(failure) || outcome !== "success") return false
  // With no status, it takes the policy's `expected` or `classify` to say so.
  return reading.status === undefined ? reading.outcome !== "success" : statusesAboutContent.has(reading.status)
}

/** Whether a caller who is still waiting should get the error. After a retry, a 409 may be about our first attempt. */
export const isForCaller = (failure: Failure, attempts: number): boolean => {
  const { status = 0 } = failure.reading
  const isRedirect = status >= 300 && status < 400
  return !(
    asksForRetry(failure) ||
    isRedirect ||
    statusesAboutCredentials.has(status) ||
    (status === 409 && attempts > 1)
  )
}

/** It is stored, so it is kept short, and free of secrets and of the NUL that PostgreSQL refuses. */
export const describe = (error: unknown): string =>
  redact(error instanceof Error && error.message !== "" ? `${error.name}: ${error.message}` : format(error))
    .slice(0, 1_000)
    .replaceAll("\0", "")
