import type { Health } from "./Health.ts"
import type { Target } from "./Target.ts"
import type { TargetList } from "./TargetList.ts"

/** A target is `"Recovering"` from its probe until it has regained its full share. */
export type TargetState = "Active" | "Recovering" | "Ejected"

export interface TargetSnapshot {
  /** Unique in its balancer, and the `key` of the target's breaker, bulkhead and events. */
  readonly label: string
  readonly standby: boolean
  readonly state: TargetState
  readonly inFlight: number
  /** A moving geometric mean. Undefined until it has been measured. */
  readonly latencyMillis: number | undefined
  /** A moving average, from 0 to 1. */
  readonly failureRate: number
  /** Since it joined the list. */
  readonly attempts: number
  readonly failures: number
  readonly ejections: number
}

export interface BalancerSnapshot {
  /** How many targets there are, standbys included, and how many of them are ejected. */
  readonly size: number
  readonly ejected: number
  /** In the order of their joining. Of more than 100, those that are ejected come first and the rest are cut. */
  readonly targets: ReadonlyArray<TargetSnapshot>
}

const maxShown = 100

export const snapshotOf = (list: TargetList, health: Health, now: number): BalancerSnapshot => {
  const all = list.all()
  if (all.length > maxShown) all.sort((a, b) => Number(b.ejected) - Number(a.ejected))
  const show = (target: Target): TargetSnapshot => ({
    label: target.label,
    standby: target.standby,
    state: target.ejected ? "Ejected" : health.shareOf(target, now) < 1 ? "Recovering" : "Active",
    inFlight: target.inFlight,
    latencyMillis: target.latencyMillis,
    failureRate: target.failureRate,
    ...target.counts
  })
  return { size: list.size, ejected: list.ejected.length, targets: all.slice(0, maxShown).map(show) }
}
