import type { Metric } from "../../extend/Pattern.ts"
import type { RetryCounts } from "./events.ts"

export const metrics: ReadonlyArray<Metric<RetryCounts>> = [
  {
    type: "counter",
    name: "retry_calls_total",
    help: "Whole calls, by whether they succeeded and whether they were retried.",
    by: "kind",
    read: (counts) => ({
      successful_without_retry: counts.successfulWithoutRetry,
      successful_with_retry: counts.successfulWithRetry,
      failed_without_retry: counts.failedWithoutRetry,
      failed_with_retry: counts.failedWithRetry
    })
  },
  { type: "counter", name: "retry_retries_total", help: "Attempts after the first.", read: ({ retries }) => retries },
  {
    type: "counter",
    name: "retry_budget_refusals_total",
    help: "Retries that the budget could not pay for.",
    read: ({ budgetSpent }) => budgetSpent
  }
]
