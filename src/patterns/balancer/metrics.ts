import type { Metric } from "../../extend/Pattern.ts"
import type { BalancerSnapshot, TargetSnapshot } from "./snapshot.ts"

const byTarget = (
  type: Metric<unknown>["type"],
  name: string,
  help: string,
  read: (target: TargetSnapshot) => number | undefined
): Metric<BalancerSnapshot> => ({
  type,
  name,
  help,
  by: "target",
  read: ({ targets }) => Object.fromEntries(targets.map((target) => [target.label, read(target)]))
})

export const metrics: ReadonlyArray<Metric<BalancerSnapshot>> = [
  {
    type: "gauge",
    name: "balancer_targets",
    help: "Targets in the list, standbys included.",
    read: ({ size }) => size
  },
  {
    type: "gauge",
    name: "balancer_ejected_targets",
    help: "Targets that are ejected.",
    read: ({ ejected }) => ejected
  },
  byTarget("counter", "balancer_attempts_total", "Attempts sent to the target.", ({ attempts }) => attempts),
  byTarget("counter", "balancer_failures_total", "Attempts that failed at the target.", ({ failures }) => failures),
  byTarget("gauge", "balancer_in_flight", "Attempts at the target, or queued for it.", ({ inFlight }) => inFlight),
  byTarget("gauge", "balancer_ejected", "1 while the target is ejected.", ({ state }) => Number(state === "Ejected")),
  {
    ...byTarget("gauge", "balancer_latency_seconds", "The target's usual latency.", ({ latencyMillis }) =>
      latencyMillis === undefined ? undefined : latencyMillis / 1000
    ),
    combine: Math.max
  }
]
