import { priorities, type Rank } from "../../extend/Pattern.ts"
import { Heap } from "../../internal/collections/Heap.ts"
import { LinkedList } from "../../internal/collections/LinkedList.ts"
import { Backlog, type Queued, type TenantState } from "./TenantState.ts"

/** Who waits for a bulkhead's permits: by priority, then by the tenant that has had least. */
export class WaitQueue {
  size = 0
  /** Tenants at their cap are left out. */
  private readonly eligible = priorities.map(() => new Heap<Backlog>())
  private readonly longest = priorities.map(() => new Heap<Backlog["byLength"]>())
  private readonly everyone = new LinkedList<Queued>()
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

  get oldest(): Queued | undefined {
    return this.everyone.first
  }

  private outranksAny(rank: Rank): boolean {
    return rank < (this.mostExpendable?.rank ?? 0)
  }

  /** Whether a lower priority is waiting, or has been. Its backlog, shed as it is, is often empty for a moment. */
  outranksAnySince(rank: Rank, since: number): boolean {
    return this.outranksAny(rank) || this.joinedAt.some((at, other) => other > rank && at > since)
  }

  all(): Array<Queued> {
    return this.everyone.toArray()
  }

  /** Returns the way out, to be taken once. */
  join(waiter: Queued, tenant: TenantState, rank: Rank): () => void {
    const backlog = tenant.backlogs[rank] ?? new Backlog(tenant, rank)
    tenant.backlogs[rank] = backlog
    this.joinedAt[rank] = waiter.since
    const inBacklog = backlog.join(waiter)
    const inQueue = this.everyone.join(waiter)
    this.resized(backlog, 1)
    return () => {
      backlog.waiters.leave(inBacklog)
      this.everyone.leave(inQueue)
      this.resized(backlog, -1)
    }
  }

  /** After a change in the tenant's usage, or in whether it is at its cap. */
  reorder(tenant: TenantState): void {
    for (const backlog of tenant.backlogs) if (backlog) this.place(backlog)
  }

  private resized(backlog: Backlog, change: number): void {
    this.size += change
    const longest = this.longest[backlog.rank] as Heap<Backlog["byLength"]>
    if (backlog.waiters.size === 0) longest.delete(backlog.byLength)
    else longest.set(backlog.byLength, -backlog.waiters.size)
    if (backlog.waiters.size === 0 || backlog.index < 0) this.place(backlog)
  }

  private place(backlog: Backlog): void {
    const eligible = this.eligible[backlog.rank] as Heap<Backlog>
    if (backlog.waiters.size === 0 || backlog.tenant.atCap) {
      eligible.delete(backlog)
      return
    }
    backlog.order = this.turns++
    eligible.set(backlog, backlog.tenant.usage[backlog.rank])
  }
}
