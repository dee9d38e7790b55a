import type { Metric } from "../../extend/Pattern.ts"

export const metrics: ReadonlyArray<Metric<number>> = [
  {
    type: "counter",
    name: "coalesced_calls_total",
    help: "Calls that shared another's run.",
    // Every policy has this pattern, and most never use it.
    read: (joined) => joined || undefined
  }
]
