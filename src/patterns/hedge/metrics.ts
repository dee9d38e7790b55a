import type { Metric } from "../../extend/Pattern.ts"
import type { HedgeCounts } from "./events.ts"

export const metrics: ReadonlyArray<Metric<HedgeCounts>> = [
  { type: "counter", name: "hedge_attempts_total", help: "Hedges that were sent.", read: ({ sent }) => sent },
  { type: "counter", name: "hedge_wins_total", help: "Hedges that gave the answer.", read: ({ won }) => won },
  {
    type: "counter",
    name: "hedge_skipped_total",
    help: "Hedges that were due, but had no budget or spare capacity.",
    read: ({ skipped }) => skipped
  }
]
