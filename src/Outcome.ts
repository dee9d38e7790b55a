/** The one classification that every pattern of a policy acts on. */
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { outcomeOfStatus } from "../schedules/internal/reader/http.ts"
import type * as Reader from "../schedules/internal/reader/Reading.ts"
import { outcomes } from "../schedules/internal/reader/Reading.ts"
import { plainReading, readError, readValue } from "../schedules/internal/reader/read.ts"
import { discard as discardResponse } from "../schedules/internal/reader/responses.ts"
import { findTagged, firstError, judgeOwnError } from "./internal/errors.ts"

/**
 * | Outcome | Breaker | Retried |
 * |-|-|-|
 * | `"success"` | healthy | no |
 * | `"ignored"` | not counted | no |
 * | `"conflict"` | healthy | always |
 * | `"transient"`, `"overloaded"` | failure | if idempotent |
 * | `"unsent"` | failure | always |
 * | `"exhausted"`, `"fatal"` | failure | no |
 */
export type Outcome = Reader.Outcome

/** What a call's result says of the dependency, and of trying again. */
export type Reading = Reader.Reading

export const all: typeof outcomes = outcomes

/** Whether it counts against the dependency. */
export const isFailure = (outcome: Outcome): boolean =>
  outcome !== "success" && outcome !== "ignored" && outcome !== "conflict"

const defect = plainReading({ outcome: "fatal", source: "a defect" })
const interruption = plainReading({ outcome: "ignored", source: "an interruption" })

/**
 * Reads a value or an error of any client. `now` gives wall-clock milliseconds, and is called only for a `Retry-After`
 * that is a date.
 *
 * ```ts
 * const { outcome, source } = Outcome.read(exit) // "overloaded", "status 429"
 * ```
 */
export const read = (exit: Exit.Exit<unknown, unknown>, now: () => number = Date.now): Reading => {
  if (Exit.isSuccess(exit)) return readValue(exit.value, now)
  if (Cause.hasDies(exit.cause)) return defect
  return Cause.hasFails(exit.cause) ? readError(firstError(exit), now, judgeOwnError) : interruption
}

/** The default classification, for a `classify` that wants to build on it. */
export const ofExit = (exit: Exit.Exit<unknown, unknown>): Outcome => read(exit).outcome

export const ofError = (error: unknown): Outcome => ofExit(Exit.fail(error))

export const ofStatus: (status: number) => Outcome = outcomeOfStatus

/** Whether the error, its reason or one of its causes has this tag. */
export const hasTag = (error: unknown, tag: string): boolean =>
  findTagged(error, (found) => found === tag) !== undefined

/** Closes a response that nobody will read, which frees its connection. Does nothing to any other value. */
export const discard: (value: unknown) => void = discardResponse
