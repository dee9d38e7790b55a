import type { Metric } from "../../extend/Pattern.ts"

export const metrics: ReadonlyArray<Metric<number>> = [
  {
    type: "gauge",
    name: "retry_budget_remaining",
    help: "Retries that the budget could pay for now. With keys, the least.",
    read: (remaining) => remaining,
    combine: Math.min
  }
]
