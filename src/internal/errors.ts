// How policies read errors, and tell their own refusals from a peer's.
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { fieldOf, httpReasonOf, httpResponseOf } from "../../schedules/internal/failures.ts"
import { type DeadlineExceeded, isResilienceError, type Refusal } from "../Errors.ts"

// A refusal that was decoded from the wire is a peer's, and says that the peer is overloaded. Ours says nothing of it.
const localRefusals = new WeakSet<object>()

export const markLocal = (error: Refusal | DeadlineExceeded): void => void localRefusals.add(error)

export const isLocalRefusal = (error: unknown): boolean => localRefusals.has(error as object)

export const firstError = (exit: Exit.Exit<unknown, unknown>): unknown =>
  Exit.isFailure(exit) ? exit.cause.reasons.find(Cause.isFailReason)?.error : undefined

/** The HTTP status of a response, or of an error that has one. */
export const statusOf = (exit: Exit.Exit<unknown, unknown> | undefined): unknown => {
  const result = exit && (Exit.isSuccess(exit) ? exit.value : firstError(exit))
  return fieldOf(httpResponseOf(result) ?? result, "status")
}

/** Where only an `HttpClientError` can travel, one of ours is its cause. Any other error is returned as it is. */
export const carriedError = (error: unknown): unknown => {
  const cause = fieldOf(httpReasonOf(error), "cause")
  return isResilienceError(cause) ? cause : error
}
