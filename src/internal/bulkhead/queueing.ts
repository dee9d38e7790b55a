// What the adaptive queue does under a standing backlog: CoDel's test, with the newest served first. Times are
// multiples of a call's usual latency, so there is nothing to tune.

import type { Backlog } from "./Backlog.ts"
import type { Seat } from "./Seat.ts"
import type { Shares } from "./Shares.ts"
import type { WaitingRoom } from "./WaitingRoom.ts"

/** A backlog that has not been empty for this long, and for this many calls, is no burst, unless it is draining. */
const standingAfter = 3
const standingCalls = 10
/** One that has had to shed stays standing for this long, even if it empties for a moment. */
const standingFor = 10
/** How long a call may then wait. One that can expect a permit, ahead of lower or greedier callers, may wait longer. */
const shortWait = 0.5
const hopefulWait = 20

const isStanding = (backlog: Backlog, now: number, latency: number): boolean =>
  now - backlog.shedAt < standingFor * latency ||
  (now - backlog.since > standingAfter * latency && backlog.joined >= standingCalls && !backlog.draining)

/** The newest caller is the likeliest to be still waiting for its answer. */
export const pickSeat = (backlog: Backlog, now: number, latency: number | undefined): Seat =>
  (latency !== undefined && isStanding(backlog, now, latency) ? backlog.seats.last : backlog.seats.first) as Seat

/** The seat that has waited too long, if any. */
export const staleSeat = (shares: Shares, backlog: Backlog, now: number, latency: number): Seat | undefined => {
  const oldest = backlog.seats.first
  if (oldest === undefined || !isStanding(backlog, now, latency)) return undefined
  const hopeful =
    shares.room.outranksAnySince(backlog.rank, now - standingFor * latency) || shares.demand.isModest(backlog.share)
  const allowed = hopeful
    ? hopefulWait * Math.max(latency, shares.demand.greediest.typicalHold ?? 0)
    : shortWait * latency
  return now - oldest.since > allowed ? oldest : undefined
}

/** Who gives way to a newcomer in a full queue: a lower priority, or a tenant with more of the queue. */
export const displacedSeat = (room: WaitingRoom, rank: number, own: Backlog | undefined): Seat | undefined => {
  const other = room.mostExpendable
  if (other === undefined || other.rank < rank) return undefined
  return other.rank > rank || other.seats.size > (own?.seats.size ?? 0) + 1 ? other.seats.last : undefined
}
