// Why retrying stopped. The report travels outwards with the failure, so that retries do not multiply.
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { httpResponseOf } from "../../schedules/internal/failures.ts"
import { firstError } from "./errors.ts"

export type RetryStopReason =
  /** `maxAttempts` was reached, or the schedule ended. */
  | "Exhausted"
  /** The outcome is not one that another attempt could mend. */
  | "NotRetryable"
  | "NotIdempotent"
  | "BudgetSpent"
  /** The next attempt could not start before the deadline. */
  | "Deadline"
  | "RetryAfterTooLong"
  /** The breaker, or another pattern, refused the next attempt. */
  | "Refused"
  /** An inner policy or the dependency has retried already. */
  | "AlreadyRetried"
  /** The policy's scope closed. */
  | "Closed"

/** Why retrying stopped. It travels with the failure, as an annotation of its `Cause`. */
export interface Report {
  readonly policy: string
  readonly reason: RetryStopReason
  readonly attempts: number
  /** The errors or values of the attempts before the last, oldest first. At most the first 10. */
  readonly earlier: ReadonlyArray<unknown>
  /** Whether retrying again further out would multiply the load. Policies do not. */
  readonly spent: boolean
}

export const ReportKey: Context.Service<Report, Report> = Context.Service<Report>("effect-resilience/RetryReport")

/** An HTTP response is a value, with no `Cause` to annotate, and may become an error only further out. */
const responseReports: WeakMap<object, Report> = new WeakMap()

export const reportOf = (cause: Cause.Cause<unknown>): Report | undefined => {
  for (const reason of cause.reasons) {
    const report =
      (reason.annotations.size > 0 ? Context.getOrUndefined(Cause.reasonAnnotations(reason), ReportKey) : undefined) ??
      (Cause.isFailReason(reason) ? responseReports.get(httpResponseOf(reason.error) as object) : undefined)
    if (report) return report
  }
  return undefined
}

/** Of values, only a response has a report: `"pending"`, or a shared constant, has no identity that belongs to one call. */
export const reportOfExit = (exit: Exit.Exit<unknown, unknown>): Report | undefined =>
  Exit.isSuccess(exit) ? responseReports.get(exit.value as object) : reportOf(exit.cause)

/** Is told of every report made on this fiber or its children, however the failure is handled afterwards. */
export const ReportListener: Context.Reference<((report: Report) => void) | undefined> = Context.Reference<
  ((report: Report) => void) | undefined
>("effect-resilience/RetryReportListener", { defaultValue: () => undefined })

/** The response that a call ended with, as its value or inside an `HttpClientError`. */
export const responseOf = (exit: Exit.Exit<unknown, unknown>): unknown =>
  Exit.isSuccess(exit) ? exit.value : httpResponseOf(firstError(exit))

/** Tells the listener, and whoever later meets this response. An earlier report that retries were spent stays. */
export const shareReport = (report: Report, response: unknown, context: Context.Context<never>): void => {
  if (Predicate.isObject(response) && !responseReports.get(response)?.spent) responseReports.set(response, report)
  Context.get(context, ReportListener)?.(report)
}
