import { KeyTable } from "../collections/KeyTable.ts"
import type { Call } from "../engine/Call.ts"
import type { BulkheadSettings } from "../options/settings.ts"
import { Share } from "./Share.ts"
import { WaitingRoom } from "./WaitingRoom.ts"

/** In holds by one tenant, and in calls by all. */
const memory = 16
const demandMemory = 1_000
/** Keeps the ratios between holding times finite. */
const leastHold = 0.01

/** Start-time fair queueing over the time that permits are held, and the queue that it orders. */
export class Shares {
  readonly room: WaitingRoom = new WaitingRoom()
  /**
   * How long a permit is held, as a chain-linked index over the tenants: it moves when their calls get slower or
   * quicker, but not when the mix of tenants changes.
   */
  typicalHold: number | undefined = undefined
  /** The tenant that asks for most. */
  greediest: Share
  private calls = 0
  private readonly tenants: KeyTable<Share>
  private settings: BulkheadSettings
  /** The usage of whoever was served last. A tenant that was idle starts here, so it cannot save up. */
  private floor = 0

  constructor(settings: BulkheadSettings, maxTenants: number) {
    this.settings = settings
    this.tenants = new KeyTable(maxTenants, (tenant) => this.configure(new Share(tenant)))
    this.greediest = this.tenants.unkeyed
  }

  /** Tenants that find the table full count as the calls that name none. */
  enter(call: Call): Share {
    const share = this.tenants.acquire(call.tenant, call) ?? this.tenants.unkeyed
    this.calls++
    share.demand = this.demandOf(share) + this.sizeOf(share) / share.weight
    share.askedAt = this.calls
    if (share !== this.greediest && share.demand > this.demandOf(this.greediest)) this.greediest = share
    if (share.usage < this.floor) {
      share.usage = this.floor
      this.room.reorder(share)
    }
    return share
  }

  leave(share: Share): void {
    this.tenants.release(share)
  }

  /** How long this tenant's calls take, compared with the others'. */
  sizeOf({ typicalHold }: Share): number {
    return typicalHold === undefined || this.typicalHold === undefined ? 1 : typicalHold / this.typicalHold
  }

  /** Whether it asks for less than half of what the greediest tenant does. */
  isModest(share: Share): boolean {
    return 2 * this.demandOf(share) < this.demandOf(this.greediest)
  }

  /** Returns the charge, for `settle`. */
  charge(share: Share): number {
    const estimate = share.typicalHold ?? this.typicalHold ?? 1
    this.floor = Math.max(this.floor, share.usage)
    share.usage += estimate / share.weight
    this.room.reorder(share)
    return estimate
  }

  /** `part` is the tenant's fraction of the permits in use. */
  settle(share: Share, charged: number, held: number, part: number): void {
    share.usage += (held - charged) / share.weight
    const index = this.typicalHold ?? Math.max(leastHold, held)
    const before = share.typicalHold ?? index
    share.typicalHold = Math.max(leastHold, before + (held - before) / Math.min(memory, ++share.holds + 2))
    this.typicalHold = index * (share.typicalHold / before) ** part
    this.room.reorder(share)
  }

  tune(settings: BulkheadSettings): void {
    this.settings = settings
    for (const share of this.tenants.all()) this.room.reorder(this.configure(share))
  }

  private demandOf({ demand, askedAt }: Share): number {
    return demand * Math.exp((askedAt - this.calls) / demandMemory)
  }

  private configure(share: Share): Share {
    if (share.key === undefined) return share
    const own = this.settings.tenants.get(share.key)
    share.weight = own?.weight ?? 1
    share.cap = own?.maxConcurrent ?? this.settings.maxPerTenant
    return share
  }
}
