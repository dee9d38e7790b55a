// What the adaptive queue does under a lasting backlog: CoDel's test, with the newest served first. Times are
// multiples of a call's usual latency, so there is nothing to tune.

import type { Rank } from "../../extend/Pattern.ts"
import type { AdaptiveLimit } from "./adaptive/AdaptiveLimit.ts"
import type { FairQueue } from "./FairQueue.ts"
import type { Backlog, Queued } from "./TenantState.ts"
import type { WaitQueue } from "./WaitQueue.ts"

/** A backlog that has not been empty for this long, and for this many calls, is no burst, unless it is draining. */
const lastingAfter = 3
const lastingCalls = 10
/** One that has had to shed stays lasting for this long, even if it empties for a moment. */
const lastingFor = 10
/** How long a call may then wait. One that can expect a permit, ahead of lower or greedier callers, may wait longer. */
const shortWait = 0.5
const hopefulWait = 20

const isLasting = (backlog: Backlog, now: number, latency: number): boolean =>
  now - backlog.shedAt < lastingFor * latency ||
  (now - backlog.since > lastingAfter * latency && backlog.joined >= lastingCalls && !backlog.draining)

/** With an adaptive limit, that limit says when a backlog will not drain. */
const isHopeless = (backlog: Backlog, now: number, latency: number, adaptive: AdaptiveLimit | undefined): boolean =>
  adaptive ? adaptive.patience !== undefined : isLasting(backlog, now, latency)

/** The newest caller is the likeliest to be still waiting for its answer. */
export const pickWaiter = (
  backlog: Backlog,
  now: number,
  latency: number,
  adaptive: AdaptiveLimit | undefined
): Queued => {
  const newest = isHopeless(backlog, now, latency, adaptive) || (adaptive?.wary === true && backlog.growing)
  return (newest ? backlog.waiters.last : backlog.waiters.first) as Queued
}

/** Whether a lower priority is waiting, or has lately been. */
export const outranksOthers = ({ waiting }: FairQueue, rank: Rank, now: number, latency: number): boolean =>
  waiting.outranksAnySince(rank, now - lastingFor * latency)

/** The waiter that has waited too long, if any. */
export const staleWaiter = (
  fairQueue: FairQueue,
  backlog: Backlog,
  now: number,
  latency: number,
  adaptive: AdaptiveLimit | undefined
): Queued | undefined => {
  const oldest = backlog.waiters.first
  if (oldest === undefined || !isHopeless(backlog, now, latency, adaptive)) return undefined
  const hopeful = outranksOthers(fairQueue, backlog.rank, now, latency) || fairQueue.demand.isModest(backlog.tenant)
  const allowed = hopeful
    ? hopefulWait * Math.max(latency, fairQueue.demand.greediest.typicalHold ?? 0)
    : (adaptive?.patience ?? shortWait * latency)
  return now - oldest.since > allowed ? oldest : undefined
}

/** Who gives way to a newcomer in a full queue: a lower priority, a tenant with more of it, or, if `congested`, the oldest. */
export const displacedWaiter = (
  queue: WaitQueue,
  rank: number,
  own: Backlog | undefined,
  congested: boolean
): Queued | undefined => {
  const other = queue.mostExpendable
  if (other === undefined || other.rank < rank) return undefined
  if (other.rank > rank || other.waiters.size > (own?.waiters.size ?? 0) + 1) return other.waiters.last
  return congested ? own?.waiters.first : undefined
}
