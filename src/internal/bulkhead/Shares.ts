import { KeyTable } from "../collections/KeyTable.ts"
import type { Call } from "../engine/Call.ts"
import type { BulkheadSettings } from "../options/settings.ts"
import type { PerRank, Rank } from "../standing.ts"
import { Demand } from "./Demand.ts"
import { Share } from "./Share.ts"
import { WaitingRoom } from "./WaitingRoom.ts"

/** Start-time fair queueing over the time that permits are held, and the queue that it orders. */
export class Shares {
  readonly room: WaitingRoom = new WaitingRoom()
  readonly demand: Demand
  private readonly tenants: KeyTable<Share>
  private settings: BulkheadSettings
  /**
   * The usage of whoever was served last. A tenant that was idle starts here, so it cannot save up. Each priority keeps
   * its own accounts, since a higher one is served whatever its usage, and would lift everyone below to the same figure.
   */
  private readonly floor: PerRank = [0, 0, 0, 0]

  constructor(settings: BulkheadSettings, maxTenants: number) {
    this.settings = settings
    this.tenants = new KeyTable(maxTenants, (tenant) => this.configure(new Share(tenant)))
    this.demand = new Demand(this.tenants.unkeyed)
  }

  /** A busy tenant always gets a share, or its cap could be evaded. Permits and the queue bound how many are busy. */
  enter(call: Call): Share {
    const share = this.tenants.acquire(call.tenant, call, true) as Share
    this.demand.called(share)
    const { rank } = call
    if (share.usage[rank] < this.floor[rank]) {
      share.usage[rank] = this.floor[rank]
      this.room.reorder(share)
    }
    return share
  }

  isAtCap(call: Call): boolean {
    return this.tenants.peek(call.tenant)?.atCap === true
  }

  leave(share: Share): void {
    this.tenants.release(share)
  }

  /** Returns the charge, for `settle`. */
  charge(share: Share, rank: Rank): number {
    const estimate = this.demand.holdOf(share)
    this.floor[rank] = Math.max(this.floor[rank], share.usage[rank])
    share.usage[rank] += estimate / share.weight
    this.room.reorder(share)
    return estimate
  }

  settle(share: Share, rank: Rank, charged: number, held: number): void {
    share.usage[rank] += (held - charged) / share.weight
    this.demand.held(share, held)
    this.room.reorder(share)
  }

  tune(settings: BulkheadSettings, maxTenants: number): void {
    this.settings = settings
    this.tenants.maxKeys = maxTenants
    for (const share of this.tenants.all()) this.room.reorder(this.configure(share))
  }

  private configure(share: Share): Share {
    if (share.key === undefined) return share
    const own = this.settings.tenants.get(share.key)
    share.weight = own?.weight ?? 1
    share.cap = own?.maxConcurrent ?? this.settings.maxPerTenant
    return share
  }
}
