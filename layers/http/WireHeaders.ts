/** The headers by which services that use this package cooperate. Names are in lower case, as Effect keeps them. */
import * as Priority from "../../src/Priority.ts"

export type HeaderRecord = { readonly [name: string]: string | undefined }

/** Request: how many whole milliseconds the caller will wait. A span, not a moment, so clocks need not agree. */
export const timeout = "x-timeout-ms"

/** Request: the caller's priority, unless it is `normal`. */
export const priority = "x-priority"

/** Response: `false` when trying again cannot help, or would multiply retries that were already made. */
export const shouldRetry = "x-should-retry"

/** Request and response: the id that ties together the logs of every service that a request passes through. */
export const correlationId = "x-correlation-id"

/** Request: marks repeats of one write, so that the server runs it once. */
export const idempotencyKey = "idempotency-key"

const maxTimeout = 999_999_999_999

/** Rounds down, since it must never promise time that the caller does not have. */
export const formatTimeout = (millis: number): string => String(Math.min(Math.max(0, Math.floor(millis)), maxTimeout))

/** How long the caller will wait, in milliseconds, unless it is absent or malformed. */
export const readTimeout = (headers: HeaderRecord): number | undefined => {
  const value = headers[timeout]
  return value !== undefined && /^\d{1,12}$/.test(value) ? Number(value) : undefined
}

/** What the caller claims. Anyone can send a header, so believe one above `normal` only from a caller that you trust. */
export const readPriority = (headers: HeaderRecord): Priority.Priority | undefined =>
  Priority.all.find((known) => known === headers[priority])

export const forbidsRetry = (headers: HeaderRecord): boolean => headers[shouldRetry]?.toLowerCase() === "false"

/** An id is copied into logs and headers, so only 1 to 128 plain characters pass. */
export const isCorrelationId = (value: string): boolean => /^[\w.:/+=@-]{1,128}$/.test(value)

export const readCorrelationId = (headers: HeaderRecord): string | undefined => {
  const value = headers[correlationId]
  return value !== undefined && isCorrelationId(value) ? value : undefined
}
