import type { Metric } from "../../extend/Pattern.ts"
import type { ThrottleSnapshot } from "./Throttle.ts"

export const metrics: ReadonlyArray<Metric<ThrottleSnapshot>> = [
  {
    type: "gauge",
    name: "throttle_refusal_ratio",
    help: "The chance that the throttle refuses an attempt, from 0 to 1.",
    read: ({ refusalChance }) => refusalChance,
    combine: Math.max
  }
]
