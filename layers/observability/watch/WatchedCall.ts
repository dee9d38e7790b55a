import * as Exit from "effect/Exit"
import { CircuitOpen, DeadlineExceeded, TimedOut } from "../../../src/Errors.ts"
import { Adapter, Pattern } from "../../../src/extend/index.ts"
import { addToSpan, spanOf } from "../events/spans.ts"
import type { Symptom } from "../health/RecentCalls.ts"
import type { CallKind } from "./readings.ts"

export interface CallListener {
  began(now: number): void
  /** The caller has its answer, though a body or a stream may still be on its way. */
  answered(kind: CallKind, result: Pattern.Result, millis: number, now: number): void
  pastDeadline(result: Pattern.Result): Pattern.Result | undefined
  failedLate(result: Pattern.Result, millis: number): void
  ended(kind: CallKind, result: Pattern.Result, now: number): void
}

const isExpiry = (error: unknown): boolean => error instanceof TimedOut || error instanceof DeadlineExceeded

const kindOf = (call: Pattern.Call, { outcome, exit, started, held }: Pattern.Result): CallKind => {
  const error = Pattern.firstError(exit)
  if (outcome === "success" && !(held && isExpiry(error))) return "successful"
  if (!started && error !== undefined) return "refused"
  // An enclosing deadline or timeout reaches a call as an interruption, just as a caller who leaves does.
  const ranOutOfTime = Exit.hasInterrupts(exit) && call.remaining() <= Pattern.timerSlack
  if (ranOutOfTime || isExpiry(Adapter.carriedError(error))) return "timeout"
  return outcome === "ignored" ? "ignored" : "failed"
}

export const hasBadStatus = ({ reading }: Pattern.Result): boolean => (reading.status ?? 0) >= 400

export const symptomOf = (kind: CallKind, result: Pattern.Result): Symptom | undefined => {
  if (kind === "successful") {
    const isError = Exit.isFailure(result.exit) || hasBadStatus(result)
    // The program itself has said that these are part of the job.
    return isError && result.reading.source !== "expected" && result.reading.source !== "classify"
      ? "rejected"
      : undefined
  }
  if (kind === "refused") return Pattern.firstError(result.exit) instanceof CircuitOpen ? "circuitOpen" : kind
  if (result.abandoned && Exit.hasInterrupts(result.exit) && kind !== "timeout") return "abandoned"
  if (kind !== "ignored") return kind
  // A policy inside this one has refused it.
  return Adapter.isLocalRefusal(Adapter.carriedError(Pattern.firstError(result.exit))) ? "refused" : "rejected"
}

/** One call, from the moment that it is made until its body or stream has ended. */
export class WatchedCall implements Pattern.Permit {
  private readonly watch: CallListener
  private readonly call: Pattern.Call
  private readonly startedAt: number
  private answer: Pattern.Result | undefined = undefined
  private kind: CallKind = "ignored"

  constructor(watch: CallListener, call: Pattern.Call) {
    this.watch = watch
    this.call = call
    this.startedAt = call.now()
    watch.began(this.startedAt)
  }

  start(attempt: Pattern.Call): void {
    const span = spanOf(attempt.fiber)
    if (span === undefined) return
    const attributes = {
      policy: attempt.policy.name,
      attempt: attempt.attempts,
      ...(attempt.speculative && { hedge: true })
    }
    addToSpan(span, attempt.fiber, "resilience.Attempt", attributes)
  }

  observe(result: Pattern.Result): void {
    const { call } = this
    const kind = kindOf(call, result)
    this.answer = result
    this.kind = kind
    const millis = call.now() - this.startedAt
    this.watch.answered(kind, result, millis, call.now())
    // A first attempt that succeeds, as nearly all do, has nothing to add to its own event.
    const span = kind === "refused" || (kind === "successful" && call.attempts === 1) ? undefined : spanOf(call.fiber)
    if (span === undefined) return
    const attributes = { policy: call.policy.name, kind, attempts: call.attempts, durationMillis: millis }
    addToSpan(span, call.fiber, "resilience.Ended", attributes)
  }

  leave(result: Pattern.Result): void {
    const now = this.call.now()
    const final = (result === this.answer && result.held && this.watch.pastDeadline(result)) || result
    if (final !== this.answer) this.watch.failedLate(final, now - this.startedAt)
    this.watch.ended(final === this.answer ? this.kind : kindOf(this.call, final), final, now)
  }
}
