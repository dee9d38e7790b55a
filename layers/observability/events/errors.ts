// These run in the middle of someone's call, so they never throw, whatever the getters of an error do.
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { Adapter, type Pattern } from "../../../src/extend/index.ts"
import * as Outcome from "../../../src/Outcome.ts"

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

/** A key or a tenant, which may be a URL with credentials. */
export const printable = (text: string | undefined): string | undefined => text && shorten(Adapter.redact(String(text)))

export const typeOfError = (failure: unknown): string => {
  try {
    const error = Adapter.carriedError(failure)
    const own = Adapter.fieldOf(error, "_tag")
    const tag = own === "HttpClientError" ? Adapter.fieldOf(Adapter.fieldOf(error, "reason"), "_tag") : own
    const status = tag === undefined || tag === "StatusCodeError" ? Outcome.read(Exit.fail(error)).status : undefined
    if (status !== undefined) return `HTTP ${status}`
    return shorten(Predicate.isString(tag) ? tag : error instanceof Error ? String(error.name) : typeof error)
  } catch {
    return "unreadable"
  }
}

const messageOf = (failure: unknown): string | undefined => {
  try {
    const message = Predicate.isString(failure) ? failure : Adapter.fieldOf(Adapter.carriedError(failure), "message")
    return Predicate.isString(message) && message !== "" ? shorten(Adapter.redact(message)) : undefined
  } catch {
    return undefined
  }
}

/** An attempt can be judged a failure by its value, such as a response with status 503. */
export const typeOfExit = (exit: Pattern.AnyExit): string => {
  if (Exit.isFailure(exit)) {
    return Cause.hasInterruptsOnly(exit.cause) ? "interruption" : typeOfError(Cause.squash(exit.cause))
  }
  const { status } = Outcome.read(exit)
  return status === undefined ? "unwanted result" : `HTTP ${status}`
}

/** The error's type and what its outcome was read from, each where it adds something: `TransportError, code ECONNRESET`. */
export const joinCause = (type: string | undefined, source: string | number | undefined): string | undefined => {
  const repeats = source === type || (type?.startsWith("HTTP ") && source === `status ${type.slice("HTTP ".length)}`)
  return [type, repeats ? undefined : source].filter(Boolean).join(", ") || undefined
}

export const causeOfResult = ({ exit, started, reading }: Pattern.Result): string | undefined =>
  Exit.hasInterrupts(exit) ? undefined : joinCause(typeOfExit(exit), started ? reading.source : undefined)

export const summariseError = (error: unknown): ErrorSummary => ({
  type: typeOfError(error),
  message: messageOf(error)
})

export const summariseExit = (exit: Pattern.AnyExit): ErrorSummary => ({
  type: typeOfExit(exit),
  message: Exit.isFailure(exit) ? messageOf(Cause.squash(exit.cause)) : undefined
})
