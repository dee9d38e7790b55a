import { KeyTable } from "../collections/KeyTable.ts"
import type { Call } from "../engine/Call.ts"
import type { BulkheadSettings } from "../options/settings.ts"
import { Share } from "./Share.ts"
import { WaitingRoom } from "./WaitingRoom.ts"

const smoothed = (average: number | undefined, sample: number): number =>
  average === undefined ? sample : average + (sample - average) / 16

/** In calls, by all tenants. */
const demandMemory = 1_000
/** Keeps the ratios between holding times finite. */
const leastHold = 0.01

/** Start-time fair queueing over the time that permits are held, and the queue that it orders. */
export class Shares {
  readonly room: WaitingRoom = new WaitingRoom()
  /** How long a permit is held, over all tenants. */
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
    share.calls = this.callsBy(share) + 1
    share.calledAt = this.calls
    if (share !== this.greediest && this.demandOf(share) > this.demandOf(this.greediest)) this.greediest = share
    if (share.usage < this.floor) {
      share.usage = this.floor
      this.room.reorder(share)
    }
    return share
  }

  leave(share: Share): void {
    this.tenants.release(share)
  }

  /** How long this tenant's calls take, as a multiple of the greediest's. */
  sizeOf(share: Share): number {
    return this.holdOf(share) / this.holdOf(this.greediest)
  }

  /** Whether it asks for less than half of what the greediest tenant does. */
  isModest(share: Share): boolean {
    return 2 * this.demandOf(share) < this.demandOf(this.greediest)
  }

  /** Returns the charge, for `settle`. */
  charge(share: Share): number {
    const estimate = this.holdOf(share)
    this.floor = Math.max(this.floor, share.usage)
    share.usage += estimate / share.weight
    this.room.reorder(share)
    return estimate
  }

  settle(share: Share, charged: number, held: number): void {
    share.usage += (held - charged) / share.weight
    share.typicalHold = smoothed(share.typicalHold, held)
    this.typicalHold = smoothed(this.typicalHold, held)
    this.room.reorder(share)
  }

  tune(settings: BulkheadSettings): void {
    this.settings = settings
    for (const share of this.tenants.all()) this.room.reorder(this.configure(share))
  }

  private holdOf(share: Share): number {
    return Math.max(leastHold, share.typicalHold ?? this.typicalHold ?? 1)
  }

  private callsBy({ calls, calledAt }: Share): number {
    return calls * Math.exp((calledAt - this.calls) / demandMemory)
  }

  /** The permit time that it has asked for lately. */
  private demandOf(share: Share): number {
    return (this.callsBy(share) * this.holdOf(share)) / share.weight
  }

  private configure(share: Share): Share {
    if (share.key === undefined) return share
    const own = this.settings.tenants.get(share.key)
    share.weight = own?.weight ?? 1
    share.cap = own?.maxConcurrent ?? this.settings.maxPerTenant
    return share
  }
}
