// How policies read errors, and tell their own refusals from a peer's.
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { fieldOf, httpReasonOf } from "../../schedules/internal/failures.ts"
import { chainOf } from "../../schedules/internal/reader/chain.ts"
import { tagOf } from "../../schedules/internal/reader/fields.ts"
import type { Judge } from "../../schedules/internal/reader/Reading.ts"
import { isRefusal, isResilienceError, type ResilienceError } from "../Errors.ts"

// A refusal that was decoded from the wire is a peer's, and says that the peer is overloaded. Ours says nothing of it.
const localRefusals = new WeakSet<object>()

export const markLocal = (error: object): void => void localRefusals.add(error)

export const isLocalRefusal = (error: unknown): boolean => localRefusals.has(error as object)

/** All of ours name their policy. That is quicker to ask than `instanceof`, which also throws for a revoked proxy. */
const isOwnError = (error: unknown): error is ResilienceError =>
  fieldOf(error, "policy") !== undefined && isResilienceError(error)

export const judgeOwnError: Judge = ({ error, tag }) => {
  if (isLocalRefusal(error)) return { outcome: "ignored", source: tag ?? "a refusal" }
  if (!isOwnError(error)) return undefined
  return { outcome: isRefusal(error) ? "overloaded" : "transient", source: error._tag }
}

/** The outermost of an error, its reason and its causes whose tag is wanted. */
export const findTagged = (error: unknown, isWanted: (tag: string) => boolean): unknown =>
  chainOf(error).find((candidate) => {
    const tag = tagOf(candidate)
    return tag !== undefined && isWanted(tag)
  })

export const firstError = (exit: Exit.Exit<unknown, unknown>): unknown =>
  Exit.isFailure(exit) ? exit.cause.reasons.find(Cause.isFailReason)?.error : undefined

/** Where only an `HttpClientError` or an `AiError` can travel, one of ours is its cause. Any other error is returned as it is. */
export const carriedError = (error: unknown): unknown => {
  const cause = fieldOf(tagOf(error) === "AiError" ? fieldOf(error, "reason") : httpReasonOf(error), "cause")
  return isOwnError(cause) ? cause : error
}
