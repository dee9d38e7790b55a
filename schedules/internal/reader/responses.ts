// Finds an HTTP response in a value or an error, whichever client made it.
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Predicate from "effect/Predicate"
import type { Clues } from "./clues.ts"
import { callMethod, fieldAt, fieldOf, hasMethod } from "./fields.ts"
import { lookupIn } from "./hints.ts"
import type { HeaderLookup } from "./Reading.ts"

export interface ResponseHead {
  readonly status: number
  readonly headers: HeaderLookup | undefined
}

const asStatus = (status: unknown): number | undefined =>
  typeof status === "number" && Number.isInteger(status) && status >= 100 && status < 600 ? status : undefined

const statusIn = (holder: unknown): number | undefined =>
  asStatus(fieldOf(holder, "status")) ?? asStatus(fieldOf(holder, "statusCode"))

const asHeaders = (headers: unknown): HeaderLookup | undefined =>
  Predicate.isObjectKeyword(headers) ? lookupIn(headers) : undefined

const headersIn = (holder: unknown): HeaderLookup | undefined => asHeaders(fieldOf(holder, "headers"))

const isEffectResponse = (value: unknown): boolean => fieldOf(value, "~effect/http/HttpClientResponse") !== undefined

/** Every stream of Node's has both. Effect's own values have a `pipe` too. */
const isNodeStream = (value: unknown): boolean => hasMethod(value, "pipe") && hasMethod(value, "destroy")

/** A record of a response, such as a row of a webhook log, has a status and headers too. It has no methods. */
const isLive = (value: unknown): boolean =>
  hasMethod(value, "arrayBuffer") || // fetch
  isEffectResponse(value) ||
  isNodeStream(value) || // node:http, got
  isNodeStream(fieldOf(value, "body")) || // undici's `request`
  hasMethod(fieldOf(value, "config"), "validateStatus") || // axios
  (fieldAt(value, "config", "validateStatus") === null && hasMethod(fieldOf(value, "headers"), "get"))

/** The response that a successful call gave, if it gave one. */
export const responseInValue = (value: unknown): ResponseHead | undefined => {
  const status = statusIn(value)
  return status !== undefined && isLive(value) ? { status, headers: headersIn(value) } : undefined
}

/** The response that one error of a chain tells of. */
export const responseInError = (clues: Clues): ResponseHead | undefined => {
  const response = clues.response ?? clues.$response ?? fieldOf(clues.http, "response")
  const headers = headersIn(response) ?? asHeaders(clues.headers)
  const status =
    statusIn(response) ??
    asStatus(clues.status) ??
    asStatus(clues.statusCode) ??
    asStatus(fieldOf(clues.$metadata, "httpStatusCode"))
  // With no headers beside it, a low number is more likely the status of a process or of an order.
  return status !== undefined && (status >= 400 || headers !== undefined) ? { status, headers } : undefined
}

const closeBody = (body: unknown): void => {
  if (isNodeStream(body)) {
    // Destroying a stream may emit an error, which ends the process if nothing listens.
    callMethod(body, "on", "error", constVoid)
    callMethod(body, "destroy")
  } else if (hasMethod(body, "getReader")) {
    // This rejects if someone is reading the body, and closing it is then up to them.
    callMethod(callMethod(body, "cancel"), "catch", constVoid)
  }
}

/** Frees the connection of a response that nobody will read. */
export const discard = (value: unknown): void => {
  if (responseInValue(value) === undefined) return
  if (isEffectResponse(value)) {
    // It has no method to close it, but aborts its request when a read of its body is interrupted.
    const read = fieldOf(value, "arrayBuffer")
    if (Effect.isEffect(read)) Effect.runFork(read as Effect.Effect<unknown, unknown>).interruptUnsafe()
  } else {
    for (const body of [value, fieldOf(value, "body"), fieldOf(value, "data")]) closeBody(body)
  }
}
