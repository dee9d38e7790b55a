// Judges an HTTP answer by its status, and by what its headers and its error's code add.
import type { Clues } from "./clues.ts"
import { fieldAt, fieldOf } from "./fields.ts"
import { shouldRetry } from "./hints.ts"
import { type Judge, type Outcome, outcomesByName, type Verdict, verdictOf } from "./Reading.ts"
import { type ResponseHead, responseInError } from "./responses.ts"

/** The registered 5xx that tell of something lasting. RFC 9110 has a client treat an unknown one as 500. */
const lastingServerErrors = new Set([501, 505, 506, 507, 508, 510, 511])

export const outcomeOfStatus = (status: number): Outcome => {
  if (status === 429 || status === 503 || status === 529) return "overloaded"
  if (status === 408 || status === 425) return "transient"
  if (status < 500) return "success"
  return status >= 600 || lastingServerErrors.has(status) ? "fatal" : "transient"
}

export const judgeResponse = ({ status, headers }: ResponseHead): Verdict => {
  const outcome = outcomeOfStatus(status)
  const source = `status ${status}`
  if (status < 400 || headers === undefined) return { outcome, source }
  // GitHub, among others, refuses with 403 when a rate limit is spent.
  if (status === 403 && headers("retry-after") !== undefined) {
    return { outcome: "overloaded", source: `${source} with Retry-After` }
  }
  return (outcome === "success" || outcome === "fatal") && shouldRetry(headers)
    ? { outcome: "transient", source: `${source} that asks for a retry` }
    : { outcome, source }
}

/** AWS sends most of these with status 400. */
const awsErrors = outcomesByName({
  overloaded: `BandwidthLimitExceeded EC2ThrottledException LimitExceededException PriorRequestNotComplete
    ProvisionedThroughputExceededException RequestLimitExceeded RequestThrottled RequestThrottledException SlowDown
    ThrottledException Throttling ThrottlingException TooManyRequestsException TransactionInProgressException`,
  transient: "RequestTimeout RequestTimeoutException",
  conflict: "TransactionConflictException"
})

const judgeAwsError = ({ error, $metadata }: Clues): Verdict | undefined => {
  if ($metadata === undefined) return undefined
  const name = fieldOf(error, "name")
  const outcome = awsErrors.get(name)
  if (outcome) return verdictOf(outcome, `AWS ${name}`)
  return fieldAt(error, "$retryable", "throttling") === true ? verdictOf("overloaded", "AWS throttling") : undefined
}

/** Where clients keep the body of an error, as an object or as text. */
const bodyPaths = [[], ["data"], ["response", "data"], ["response", "body"]]

const tellsOfSpentQuota = (body: unknown): boolean =>
  typeof body === "string"
    ? /"code": ?"insufficient_quota"/.test(body)
    : (fieldAt(body, "error", "code") ?? fieldOf(body, "code")) === "insufficient_quota"

const isOutOfQuota = (error: unknown): boolean => bodyPaths.some((path) => tellsOfSpentQuota(fieldAt(error, ...path)))

export const judgeHttpError: Judge = (clues) => {
  const response = responseInError(clues)
  if (response === undefined) return undefined
  // An error beside a 2xx is about the body, unless the caller chose to fail on that status.
  if (response.status < 300 && clues.tag !== "StatusCodeError") return undefined
  if (response.status === 429 && isOutOfQuota(clues.error)) return verdictOf("exhausted", "code insufficient_quota")
  return judgeAwsError(clues) ?? judgeResponse(response)
}
