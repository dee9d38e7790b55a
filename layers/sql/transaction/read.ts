// What the end of a transaction says of the database.
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { TimedOut } from "../../../src/Errors.ts"
import type { Adapter } from "../../../src/extend/index.ts"
import * as Outcome from "../../../src/Outcome.ts"
import { type Transaction, wasAborted } from "./Transaction.ts"

type Reading = Partial<Outcome.Reading> | undefined

const healthy = (source: string): Reading => ({ outcome: "success", source, retryable: true })

/** Only the database's errors and the attempt's timeout count against it. A body may fail for reasons of its own. */
export const readBody = (exit: Adapter.AnyExit, attempt: Adapter.Attempt): Reading => {
  if (Exit.isSuccess(exit)) return healthy("a commit")
  // This finds a defect too, since repositories often end their statements with `orDie`.
  const error = Cause.squash(exit.cause)
  if (wasAborted(error)) return healthy("an aborted transaction")
  const { outcome, source, retryable } = Outcome.read(Exit.fail(error))
  const timedOut = error instanceof TimedOut && error.policy === attempt.policy.name
  if (timedOut || Outcome.hasTag(error, "SqlError")) return { outcome, source, retryable }
  return Outcome.isFailure(outcome) && !Cause.hasDies(exit.cause) ? healthy("the body's own error") : undefined
}

export const readTransaction = (exit: Adapter.AnyExit, { attempt, phase }: Transaction): Reading => {
  if (phase === "committed") return healthy("a commit")
  if (phase === "committing") return { outcome: "transient", source: "a commit in doubt", retryable: false }
  const reading = readBody(exit, attempt)
  return phase === "beginning" && reading?.outcome === "transient" ? { ...reading, outcome: "unsent" } : reading
}
