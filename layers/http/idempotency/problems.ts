import type { Problem } from "../Problem.ts"

export const maxKeyLength = 255

const problem = (status: number, code: string, title: string): Problem => ({
  status,
  code,
  title,
  retryable: status === 429 || status === 503 || status === 504
})

export const keyMissing: Problem = problem(400, "idempotency-key-missing", "This request needs an Idempotency-Key")

export const keyInvalid: Problem = problem(
  400,
  "idempotency-key-invalid",
  `An Idempotency-Key has 1 to ${maxKeyLength} printable ASCII characters`
)

export const keyReused: Problem = problem(
  409,
  "idempotency-key-reused",
  "This Idempotency-Key was used for a different request"
)

export const requestTooLarge = (maxSize: number): Problem =>
  problem(413, "idempotency-request-too-large", `A request with an Idempotency-Key has at most ${maxSize} bytes`)

// Not a 409, which clients take as final: this caller should ask again and collect the response.
export const inProgress: Problem = problem(
  503,
  "idempotency-in-progress",
  "The first request with this Idempotency-Key is still running"
)

export const storeFull: Problem = problem(503, "idempotency-store-full", "There is no room for another Idempotency-Key")

export const quotaExceeded: Problem = problem(
  429,
  "idempotency-quota-exceeded",
  "This caller has too many Idempotency-Keys in use"
)

export const storeUnavailable: Problem = problem(
  503,
  "idempotency-store-unavailable",
  "The Idempotency-Key could not be checked or recorded"
)

export const timedOut: Problem = problem(504, "idempotency-timed-out", "The request ran out of time")

export const outcomeUnknown: Problem = problem(
  500,
  "idempotency-outcome-unknown",
  "The first request with this Idempotency-Key was cut short, and may have taken effect"
)

/** It has the status of the response that it stands for, so that a success is never told as a failure. */
export const responseNotStored = (status: number): Problem => ({
  status,
  code: "idempotency-response-not-stored",
  title: "The request with this Idempotency-Key ran and had this status, but its response was too large to keep",
  retryable: false
})
