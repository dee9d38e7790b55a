import type { HeapNode } from "../collections/Heap.ts"
import { Line, type Place } from "../collections/Line.ts"
import type { Rank } from "../standing.ts"
import type { Seat } from "./Seat.ts"
import type { Share } from "./Share.ts"

/** In calls. */
const clearLead = 6

/** The waiting calls of one tenant at one priority, oldest first. */
export class Backlog implements HeapNode {
  at = 0
  order = 0
  index = -1
  readonly share: Share
  readonly rank: Rank
  readonly seats: Line<Seat> = new Line()
  /** When it was last empty. */
  since = 0
  /** How many have joined since then, and when one was last shed for waiting too long. */
  joined = 0
  shedAt = Number.NEGATIVE_INFINITY
  /** Its entry among the backlogs of its rank by length, longest first. */
  readonly byLength: HeapNode & { readonly backlog: Backlog } = { at: 0, order: 0, index: -1, backlog: this }
  /** How far admissions have lately run ahead of twice the arrivals. */
  private lead = 0

  constructor(share: Share, rank: Rank) {
    this.share = share
    this.rank = rank
  }

  /** Whether it is being served much faster than it is joined, as a burst is. */
  get draining(): boolean {
    return this.lead >= clearLead
  }

  join(seat: Seat): Place<Seat> {
    if (this.seats.size === 0) {
      this.since = seat.since
      this.joined = this.lead = 0
    }
    this.joined++
    this.lead = Math.max(0, this.lead - 2)
    return this.seats.join(seat)
  }

  noteAdmission(): void {
    this.lead = Math.min(3 * clearLead, this.lead + 1)
  }
}
