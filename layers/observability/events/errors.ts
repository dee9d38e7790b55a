// These run in the middle of someone's call, so they never throw, whatever the getters of an error do.
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { fieldOf, httpReasonOf, httpResponseOf } from "../../../schedules/internal/failures.ts"
import type { AnyExit } from "../../../src/engine/Call.ts"
import { carriedError } from "../../../src/internal/errors.ts"
import { redact } from "../../../src/internal/redact.ts"

export interface ErrorSummary {
  /** Its tag, class or HTTP status. Chosen by the program, so safe to show. */
  readonly type: string
  /** Without query values or credentials, but it may hold other private data. */
  readonly message?: string | undefined
}

const maxLength = 300

// A slice of a long string keeps all of it alive, and a copy does not.
export const shorten = (text: string): string =>
  text.length > maxLength ? `${[...text.slice(0, maxLength)].join("")}…` : text

export const typeOfError = (failure: unknown): string => {
  try {
    const error = carriedError(failure)
    const status = fieldOf(httpResponseOf(error) ?? error, "status")
    const tag = fieldOf(httpReasonOf(error) ?? error, "_tag")
    if (typeof status === "number" && (tag === undefined || tag === "StatusCodeError")) return `HTTP ${status}`
    return shorten(Predicate.isString(tag) ? tag : error instanceof Error ? String(error.name) : typeof error)
  } catch {
    return "unreadable"
  }
}

const messageOf = (failure: unknown): string | undefined => {
  try {
    const message = Predicate.isString(failure) ? failure : fieldOf(carriedError(failure), "message")
    return Predicate.isString(message) && message !== "" ? shorten(redact(message)) : undefined
  } catch {
    return undefined
  }
}

/** An attempt can be judged a failure by its value, such as a response with status 503. */
export const typeOfExit = (exit: AnyExit): string => {
  if (Exit.isFailure(exit)) {
    return Cause.hasInterruptsOnly(exit.cause) ? "interruption" : typeOfError(Cause.squash(exit.cause))
  }
  const type = typeOfError(exit.value)
  return type.startsWith("HTTP ") ? type : "unwanted result"
}

export const summariseError = (error: unknown): ErrorSummary => ({
  type: typeOfError(error),
  message: messageOf(error)
})

export const summariseExit = (exit: AnyExit): ErrorSummary => ({
  type: typeOfExit(exit),
  message: Exit.isFailure(exit) ? messageOf(Cause.squash(exit.cause)) : undefined
})
