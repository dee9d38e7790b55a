// The breaker's exception lists as `classify`, and retry's as `retry.when`. What the code says of an error still counts:
// its callbacks take the place of predicate classes, and an `expected` error is never a failure.

import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { type AnyExit, firstError } from "../../../src/extend/Adapter.ts"
import type { Inspect } from "../../../src/extend/Options.ts"
import * as Outcome from "../../../src/Outcome.ts"
import { type Findings, shown } from "../Findings.ts"
import { fieldOf } from "../internals.ts"
import type { Target } from "../Target.ts"
import type { Block } from "./Block.ts"
import { ExceptionList } from "./ExceptionList.ts"
import { namesIn, outage, type Traits } from "./exceptionKinds.ts"

type ListKey = "recordExceptions" | "retryExceptions" | "ignoreExceptions"

interface Failure {
  readonly traits: Traits
  /** What it would be without the file. */
  readonly outcome: Outcome.Outcome
  readonly isDefect: boolean
}

const failureOf = (exit: AnyExit): Failure | undefined => {
  const { outcome, status } = Outcome.read(exit)
  if (Exit.isSuccess(exit)) {
    // HTTP clients report a bad status as a value, where Java's throw.
    const failed = status !== undefined && status >= 400
    return failed ? { traits: { names: new Set(), status }, outcome, isDefect: false } : undefined
  }
  const error = Cause.squash(exit.cause)
  const traits = { names: namesIn(error), status: status ?? Outcome.read(Exit.fail(error)).status }
  return { traits, outcome, isDefect: Cause.hasDies(exit.cause) }
}

const retriedByDefault: ReadonlyArray<Outcome.Outcome> = ["conflict", "transient", "overloaded", "unsent"]

/** Whoever ignores only some 4xx expects the others to be failures, as they are in Resilience4j. */
const warnOfOtherClientErrors = (block: Block, verb: string, key: ListKey, findings: Findings): void =>
  findings.warn(
    block.setting("ignoreExceptions")?.where ?? block.where,
    `Resilience4j would ${verb} every other 4xx, such as 400, but here only 408, 425 and 429 are failures; to make both agree, add ${key}: [java.lang.Exception]`
  )

const listOf = (block: Block, key: ListKey, findings: Findings): ExceptionList => {
  const setting = block.setting(key)
  const list = new ExceptionList(setting?.value)
  if (setting && list.withoutCounterpart.length > 0) {
    const names = shown(list.withoutCounterpart.join(", "))
    findings.warn(setting.where, `no error here stands for ${names}; list the tags or names of your own errors instead`)
  }
  return list
}

const ask = <A>(callback: unknown, exit: AnyExit): A | undefined =>
  typeof callback === "function" ? callback(exit) : undefined

/** `check` shows a function by the lists that it was made of. */
const describedBy = <F extends object>(lists: Record<string, ExceptionList>, inspect: F): F => {
  const filled = Object.entries(lists).filter(([, list]) => !list.isEmpty)
  return Object.assign(inspect, {
    toJSON: () => Object.fromEntries(filled.map(([key, list]) => [key, list.classNames]))
  })
}

const isExpected = (target: Target, exit: AnyExit): boolean => {
  const [expected = [], error] = [target.expected(), firstError(exit)]
  if (error === undefined) return false
  return typeof expected === "function" ? expected(error) === true : expected.some((tag) => Outcome.hasTag(error, tag))
}

export const classifyOf = (
  breaker: Block,
  target: Target,
  findings: Findings
): Inspect<AnyExit, Outcome.Outcome | undefined> | undefined => {
  const record = listOf(breaker, "recordExceptions", findings)
  const ignore = listOf(breaker, "ignoreExceptions", findings)
  if (record.isEmpty && ignore.isEmpty) return undefined

  // A list that may never match must not leave a breaker that never opens.
  const hopeless = record.withoutCounterpart.length === record.classNames.length
  const alsoRecords = (failure: Failure): boolean =>
    hopeless ? Outcome.isFailure(failure.outcome) : !record.knowsAFailure && outage.matches(failure.traits)
  if (!record.isEmpty && !record.knowsAFailure) {
    const instead = hopeless
      ? "the usual failures are recorded"
      : "connection errors, timeouts and 5xx are recorded too"
    findings.warn(
      breaker.setting("recordExceptions")?.where ?? breaker.where,
      `${shown(record.classNames.join(", "))} can match only an error of the same simple name, and the breaker might never open, so ${instead}; to decide for yourself, add a common name such as IOException`
    )
  }
  if (record.isEmpty && ignore.splitsClientErrors)
    warnOfOtherClientErrors(breaker, "record", "recordExceptions", findings)
  if (ignore.takesAnything) {
    findings.warn(
      breaker.setting("ignoreExceptions")?.where ?? breaker.where,
      "ignores every error, so no failure opens the breaker; list only business errors"
    )
  }

  return describedBy({ recordExceptions: record, ignoreExceptions: ignore }, (exit: AnyExit) => {
    const failure = failureOf(exit)
    if (failure && ignore.matches(failure.traits)) return "ignored"
    const chosen = ask<Outcome.Outcome>(target.options.classify, exit)
    if (chosen !== undefined) return chosen
    if (failure === undefined || record.isEmpty || failure.outcome === "ignored" || isExpected(target, exit))
      return undefined
    if (!record.matches(failure.traits) && !alsoRecords(failure))
      return failure.outcome === "conflict" ? undefined : "success"
    // The default keeps the HTTP client's "unsent".
    return Outcome.isFailure(failure.outcome) ? undefined : "fatal"
  })
}

/** `besideClassify` says that a breaker's lists may shape the outcome, which in Resilience4j has no say in retries. */
export const whenOf = (
  retry: Block,
  besideClassify: boolean,
  target: Target,
  findings: Findings
): Inspect<AnyExit, boolean | undefined> | undefined => {
  const listed = listOf(retry, "retryExceptions", findings)
  const ignore = listOf(retry, "ignoreExceptions", findings)
  if (listed.isEmpty && ignore.isEmpty && !besideClassify) return undefined
  if (listed.isEmpty && ignore.splitsClientErrors) warnOfOtherClientErrors(retry, "retry", "retryExceptions", findings)
  if (!listed.isEmpty && !listed.knowsAFailure) {
    findings.warn(
      retry.setting("retryExceptions")?.where ?? retry.where,
      `only an error with the simple name of ${shown(listed.classNames.join(", "))} is retried; add IOException to retry connection errors and timeouts`
    )
  }

  return describedBy({ retryExceptions: listed, ignoreExceptions: ignore }, (exit: AnyExit) => {
    const failure = failureOf(exit)
    if (failure && ignore.matches(failure.traits)) return false
    const chosen = ask<boolean>(fieldOf(target.options.retry, "when"), exit)
    if (chosen !== undefined) return chosen
    const judges = target.sharedBreaker ? [target, target.sharedBreaker] : [target]
    if (failure === undefined || judges.some(({ options }) => ask(options.classify, exit) !== undefined))
      return undefined
    if (failure.outcome === "ignored" || judges.some((judge) => isExpected(judge, exit))) return false
    if (listed.isEmpty) return retriedByDefault.includes(failure.outcome)
    return failure.isDefect ? listed.namesItself(failure.traits) : listed.matches(failure.traits)
  })
}
