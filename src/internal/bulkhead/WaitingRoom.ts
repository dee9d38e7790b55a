import { Heap } from "../collections/Heap.ts"
import { Line } from "../collections/Line.ts"
import { priorities, type Rank } from "../standing.ts"
import { Backlog } from "./Backlog.ts"
import type { Seat } from "./Seat.ts"
import type { Share } from "./Share.ts"

/** Who waits for a lane's permits: by priority, then by the tenant that has had least. */
export class WaitingRoom {
  size = 0
  /** Tenants at their cap are left out. */
  private readonly eligible = priorities.map(() => new Heap<Backlog>())
  private readonly longest = priorities.map(() => new Heap<Backlog["byLength"]>())
  private readonly everyone = new Line<Seat>()
  /** By rank: when a call last had to wait. */
  private readonly joinedAt = priorities.map(() => Number.NEGATIVE_INFINITY)
  private turns = 0

  /** The backlog that gets the next permit. */
  get next(): Backlog | undefined {
    for (const backlogs of this.eligible) if (backlogs.size > 0) return backlogs.first
    return undefined
  }

  /** The backlog to shed from first: the longest of the lowest priority. */
  get mostExpendable(): Backlog | undefined {
    return this.longest.findLast((backlogs) => backlogs.size > 0)?.first?.backlog
  }

  outranksAny(rank: Rank): boolean {
    return rank < (this.mostExpendable?.rank ?? 0)
  }

  /** Whether a lower priority is waiting, or has been. Its backlog, shed as it is, is often empty for a moment. */
  outranksAnySince(rank: Rank, since: number): boolean {
    return this.outranksAny(rank) || this.joinedAt.some((at, other) => other > rank && at > since)
  }

  seats(): Array<Seat> {
    return this.everyone.toArray()
  }

  /** Returns the way out, to be taken once. */
  join(seat: Seat, share: Share, rank: Rank): () => void {
    const backlog = share.backlogs[rank] ?? new Backlog(share, rank)
    share.backlogs[rank] = backlog
    this.joinedAt[rank] = seat.since
    const inBacklog = backlog.join(seat)
    const inRoom = this.everyone.join(seat)
    this.resized(backlog, 1)
    return () => {
      backlog.seats.leave(inBacklog)
      this.everyone.leave(inRoom)
      this.resized(backlog, -1)
    }
  }

  /** After a change in the tenant's usage, or in whether it is at its cap. */
  reorder(share: Share): void {
    for (const backlog of share.backlogs) if (backlog) this.place(backlog)
  }

  private resized(backlog: Backlog, change: number): void {
    this.size += change
    const longest = this.longest[backlog.rank] as Heap<Backlog["byLength"]>
    if (backlog.seats.size === 0) longest.delete(backlog.byLength)
    else longest.set(backlog.byLength, -backlog.seats.size)
    if (backlog.seats.size === 0 || backlog.index < 0) this.place(backlog)
  }

  private place(backlog: Backlog): void {
    const eligible = this.eligible[backlog.rank] as Heap<Backlog>
    if (backlog.seats.size === 0 || backlog.share.atCap) {
      eligible.delete(backlog)
      return
    }
    backlog.order = this.turns++
    eligible.set(backlog, backlog.share.usage[backlog.rank])
  }
}
