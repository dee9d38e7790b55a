/** The one classification that every pattern of a policy acts on. */
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { fieldOf, httpReasonOf, httpResponseOf } from "../schedules/internal/failures.ts"
import { isRefusal } from "./Errors.ts"
import { carriedError, firstError, isLocalRefusal } from "./internal/errors.ts"

/**
 * | Outcome | Breaker | Retried |
 * |-|-|-|
 * | `"success"` | healthy | no |
 * | `"ignored"` | not counted | no |
 * | `"transient"`, `"overloaded"` | failure | if idempotent |
 * | `"unsent"` | failure | always |
 * | `"fatal"` | failure | no |
 */
export type Outcome = (typeof all)[number]

export const all = ["success", "ignored", "transient", "overloaded", "unsent", "fatal"] as const

export const isFailure = (outcome: Outcome): boolean => outcome !== "success" && outcome !== "ignored"

export const ofStatus = (status: number): Outcome => {
  if (status === 429 || status === 503) return "overloaded"
  if (status === 408 || status === 500 || status === 502 || status === 504) return "transient"
  return status < 500 ? "success" : "fatal"
}

/** A request that could not be built says nothing about the dependency, and would fail in the same way again. */
const isUnbuiltRequest = (error: unknown): boolean =>
  Predicate.isTagged(error, "HttpBodyError") ||
  Predicate.isTagged(httpReasonOf(error), "EncodeError") ||
  Predicate.isTagged(httpReasonOf(error), "InvalidUrlError")

export const ofError = (failure: unknown): Outcome => {
  const error = carriedError(failure)
  if (isLocalRefusal(error) || isUnbuiltRequest(error)) return "ignored"
  if (isRefusal(error)) return "overloaded"
  const status = fieldOf(httpResponseOf(error) ?? error, "status")
  const byStatus =
    typeof status === "number" &&
    status < 600 &&
    (status >= 400 || Predicate.isTagged(httpReasonOf(error), "StatusCodeError"))
  return byStatus ? ofStatus(status) : "transient"
}

/** The default classification, for a `classify` that wants to build on it. */
export const ofExit = (exit: Exit.Exit<unknown, unknown>): Outcome => {
  if (Exit.isSuccess(exit)) return "success"
  if (Cause.hasDies(exit.cause)) return "fatal"
  return Cause.hasFails(exit.cause) ? ofError(firstError(exit)) : "ignored"
}
