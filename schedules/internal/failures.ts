// Reads what a failure says about itself. HTTP errors are recognised by shape, since this entry must not load
// `effect/http`.
import * as Predicate from "effect/Predicate"
import { millisOf } from "./time.ts"

export const fieldOf = (value: unknown, name: string): unknown =>
  Predicate.hasProperty(value, name) ? value[name] : undefined

/** The `reason` of an `HttpClientError`. */
export const httpReasonOf = (error: unknown): unknown =>
  Predicate.isTagged(error, "HttpClientError") ? fieldOf(error, "reason") : undefined

export const httpResponseOf = (error: unknown): unknown => fieldOf(httpReasonOf(error), "response")

const headerMillis = (header: unknown, wallNow: number): number | undefined => {
  if (typeof header !== "string") return undefined
  if (/^\s*\d+\s*$/.test(header)) return Number(header) * 1000
  // Date.parse takes "1.5" for a date, so ask for the zone that ends an HTTP date.
  return header.trimEnd().endsWith("GMT") ? Date.parse(header) - wallNow : undefined
}

/** How long a failure asks to be left alone: its `retryAfter` field, or its response's `Retry-After` header. */
export const askedWait = (error: unknown, wallNow: number): number | undefined => {
  const millis =
    millisOf(fieldOf(error, "retryAfter") ?? fieldOf(fieldOf(httpReasonOf(error), "cause"), "retryAfter")) ??
    headerMillis(fieldOf(fieldOf(httpResponseOf(error), "headers"), "retry-after"), wallNow)
  return millis !== undefined && millis >= 0 ? millis : undefined
}

export const defaultMaxRetryAfter = 60_000
