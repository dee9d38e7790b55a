import { type Call, KeyTable, type Rank } from "../../extend/Pattern.ts"
import type { PerRank } from "../../internal/caller.ts"
import { Demand } from "./Demand.ts"
import type { BulkheadSettings } from "./options.ts"
import { TenantState } from "./TenantState.ts"
import { WaitQueue } from "./WaitQueue.ts"

/** Start-time fair queueing over the time that permits are held, and the queue that it orders. */
export class FairQueue {
  readonly waiting: WaitQueue = new WaitQueue()
  readonly demand: Demand
  private readonly tenants: KeyTable<TenantState>
  private settings: BulkheadSettings
  /**
   * The usage of whoever was served last. A tenant that was idle starts here, so it cannot save up. Each priority keeps
   * its own accounts, since a higher one is served whatever its usage, and would lift everyone below to the same figure.
   */
  private readonly floor: PerRank = [0, 0, 0, 0]

  constructor(settings: BulkheadSettings, maxTenants: number) {
    this.settings = settings
    this.tenants = new KeyTable(maxTenants, (name) => this.configure(new TenantState(name)))
    this.demand = new Demand(this.tenants.unkeyed)
  }

  /** A busy tenant always gets a state, or its cap could be evaded. Permits and the queue bound how many are busy. */
  enter(call: Call): TenantState {
    const tenant = this.tenants.acquire(call.tenant, call, true) as TenantState
    this.demand.called(tenant)
    const { rank } = call
    if (tenant.usage[rank] < this.floor[rank]) {
      tenant.usage[rank] = this.floor[rank]
      this.waiting.reorder(tenant)
    }
    return tenant
  }

  isAtCap(call: Call): boolean {
    return this.tenants.peek(call.tenant)?.atCap === true
  }

  leave(tenant: TenantState): void {
    this.tenants.release(tenant)
  }

  /** Returns the charge, for `settle`. */
  charge(tenant: TenantState, rank: Rank): number {
    const estimate = this.demand.holdOf(tenant)
    this.floor[rank] = Math.max(this.floor[rank], tenant.usage[rank])
    tenant.usage[rank] += estimate / tenant.weight
    this.waiting.reorder(tenant)
    return estimate
  }

  settle(tenant: TenantState, rank: Rank, charged: number, held: number): void {
    tenant.usage[rank] += (held - charged) / tenant.weight
    this.demand.held(tenant, held)
    this.waiting.reorder(tenant)
  }

  tune(settings: BulkheadSettings, maxTenants: number): void {
    this.settings = settings
    this.tenants.maxKeys = maxTenants
    for (const tenant of this.tenants.all()) this.waiting.reorder(this.configure(tenant))
  }

  private configure(tenant: TenantState): TenantState {
    if (tenant.key === undefined) return tenant
    const own = this.settings.tenants.get(tenant.key)
    tenant.weight = own?.weight ?? 1
    tenant.cap = own?.maxConcurrent ?? this.settings.maxPerTenant
    return tenant
  }
}
