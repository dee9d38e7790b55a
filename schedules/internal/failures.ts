// Looks into an `HttpClientError` by shape, since this entry must not load `effect/http`.
import { fieldOf, tagOf } from "./reader/fields.ts"

export { fieldOf }

/** The `reason` of an `HttpClientError`. */
export const httpReasonOf = (error: unknown): unknown =>
  tagOf(error) === "HttpClientError" ? fieldOf(error, "reason") : undefined

export const httpResponseOf = (error: unknown): unknown => fieldOf(httpReasonOf(error), "response")

export const defaultMaxRetryAfter = 60_000
