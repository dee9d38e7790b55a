import type * as Effect from "effect/Effect"
import type { BulkheadFull } from "../../Errors.ts"
import { type Call, KeyedState, type Rank } from "../../extend/Pattern.ts"
import type { PerRank } from "../../internal/caller.ts"
import type { HeapNode } from "../../internal/collections/Heap.ts"
import { LinkedList, type ListNode } from "../../internal/collections/LinkedList.ts"

/** A waiting call, as the queue knows it. */
export interface Queued {
  readonly call: Call
  readonly since: number
  /** Gives it a permit that has been taken from the Semaphore. */
  admit(): void
  refuse(reason: BulkheadFull["reason"]): void
  resume(answer: Effect.Effect<never>): void
}

/** One tenant's use of a bulkhead. Calls that name no tenant have one in common. */
export class TenantState extends KeyedState {
  weight = 1
  cap = Number.POSITIVE_INFINITY
  inFlight = 0
  /** By rank: the time that it has held permits, divided by its weight. The waiting tenant with least is served next. */
  readonly usage: PerRank = [0, 0, 0, 0]
  /** What its calls usually take. A permit is charged this at once, and corrected when it comes back. */
  typicalHold: number | undefined = undefined
  /** How many calls it has made lately, as of the bulkhead's call number `calledAt`. */
  calls = 0
  calledAt = 0
  /** Whether its latest attempt was a success. */
  succeeding = false
  /** By rank. */
  readonly backlogs: Array<Backlog | undefined> = []

  get atCap(): boolean {
    return this.inFlight >= this.cap
  }

  keepUntil(): number {
    return 0
  }
}

/** A lead of fewer calls, by admissions or by arrivals, may be chance. */
const clearLead = 6
/** A backlog is growing if this many calls join it for each that is admitted. */
const growth = 1.1

/** The waiting calls of one tenant at one priority, oldest first. */
export class Backlog implements HeapNode {
  at = 0
  order = 0
  index = -1
  readonly tenant: TenantState
  readonly rank: Rank
  readonly waiters: LinkedList<Queued> = new LinkedList()
  /** When it was last empty. */
  since = 0
  /** How many have joined since then, and when one was last shed for waiting too long. */
  joined = 0
  shedAt = Number.NEGATIVE_INFINITY
  /** Its entry among the backlogs of its rank by length, longest first. */
  readonly byLength: HeapNode & { readonly backlog: Backlog } = { at: 0, order: 0, index: -1, backlog: this }
  /** How far admissions have lately run ahead of twice the arrivals. */
  private lead = 0
  /** How far arrivals have lately run ahead of `growth` times the admissions. */
  private excess = 0

  constructor(tenant: TenantState, rank: Rank) {
    this.tenant = tenant
    this.rank = rank
  }

  /** Whether it is being served much faster than it is joined, as a burst is. */
  get draining(): boolean {
    return this.lead >= clearLead
  }

  /** Whether it is being joined faster than it is served. */
  get growing(): boolean {
    return this.excess >= clearLead
  }

  join(waiter: Queued): ListNode<Queued> {
    if (this.waiters.size === 0) {
      this.since = waiter.since
      this.joined = this.lead = this.excess = 0
    }
    this.joined++
    this.lead = Math.max(0, this.lead - 2)
    this.excess = Math.min(2 * clearLead, this.excess + 1)
    return this.waiters.join(waiter)
  }

  noteAdmission(): void {
    this.lead = Math.min(3 * clearLead, this.lead + 1)
    this.excess = Math.max(0, this.excess - growth)
  }
}
