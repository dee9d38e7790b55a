// Looks into an `HttpClientError` by shape, since this entry must not load `effect/http`.
import { fieldOf, tagOf } from "./reader/fields.ts"
import { readError } from "./reader/read.ts"

export { fieldOf }

/** The `reason` of an `HttpClientError`. */
export const httpReasonOf = (error: unknown): unknown =>
  tagOf(error) === "HttpClientError" ? fieldOf(error, "reason") : undefined

export const httpResponseOf = (error: unknown): unknown => fieldOf(httpReasonOf(error), "response")

/** How long a failure asks to be left alone, in milliseconds. */
export const askedWait = (error: unknown, wallNow: number): number | undefined =>
  readError(error, () => wallNow).retryAfter

export const defaultMaxRetryAfter = 60_000
