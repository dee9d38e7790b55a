import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Exit from "effect/Exit"
import { httpResponseOf } from "../../../schedules/internal/failures.ts"
import type { RetryStopReason } from "../../Events.ts"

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
export const responseReports: WeakMap<object, Report> = new WeakMap()

export const reportOf = (cause: Cause.Cause<unknown>): Report | undefined => {
  for (const reason of cause.reasons) {
    const report =
      (reason.annotations.size > 0 ? Context.getOrUndefined(Cause.reasonAnnotations(reason), ReportKey) : undefined) ??
      (Cause.isFailReason(reason) ? responseReports.get(httpResponseOf(reason.error) as object) : undefined)
    if (report) return report
  }
  return undefined
}

/** Other values get no report: `"pending"`, or a shared constant, has no identity that belongs to one call. */
export const reportOfExit = (exit: Exit.Exit<unknown, unknown>): Report | undefined =>
  Exit.isSuccess(exit) ? responseReports.get(exit.value as object) : reportOf(exit.cause)

/** Is told of every report made on this fiber or its children, however the failure is handled afterwards. */
export const ReportListener: Context.Reference<((report: Report) => void) | undefined> = Context.Reference<
  ((report: Report) => void) | undefined
>("effect-resilience/RetryReportListener", { defaultValue: () => undefined })
