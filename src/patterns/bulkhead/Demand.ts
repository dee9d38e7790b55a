import type { TenantState } from "./TenantState.ts"

/** In calls, by all tenants. */
const memory = 500
/** The part of all demand from which the greediest tenant counts as crowding out the rest. */
const dominance = 0.25
/** Keeps the ratios between holding times finite. */
const leastHold = 0.01

const smoothed = (average: number | undefined, sample: number): number =>
  average === undefined ? sample : average + (sample - average) / 16

/** How much permit time each tenant has asked for lately, to tell one that floods from those that it crowds out. */
export class Demand {
  /** How long a permit is held, over all tenants. */
  typicalHold: number | undefined = undefined
  greediest: TenantState
  private calls = 0
  private total = 0

  constructor(anonymous: TenantState) {
    this.greediest = anonymous
  }

  called(tenant: TenantState): void {
    this.calls++
    this.total += this.holdOf(tenant) - this.total / memory
    tenant.calls = this.callsBy(tenant) + 1
    tenant.calledAt = this.calls
    if (tenant !== this.greediest && this.of(tenant) > this.of(this.greediest)) this.greediest = tenant
  }

  held(tenant: TenantState, millis: number): void {
    tenant.typicalHold = smoothed(tenant.typicalHold, millis)
    this.typicalHold = smoothed(this.typicalHold, millis)
  }

  holdOf(tenant: TenantState): number {
    return Math.max(leastHold, tenant.typicalHold ?? this.typicalHold ?? 1)
  }

  /** Whether it asks for less than half as much as a tenant that dominates. */
  isModest(tenant: TenantState): boolean {
    if (tenant === this.greediest) return false
    const most = this.of(this.greediest)
    return most * this.greediest.weight >= dominance * this.total && 2 * this.of(tenant) < most
  }

  private of(tenant: TenantState): number {
    return (this.callsBy(tenant) * this.holdOf(tenant)) / tenant.weight
  }

  private callsBy({ calls, calledAt }: TenantState): number {
    return calledAt === this.calls ? calls : calls * Math.exp((calledAt - this.calls) / memory)
  }
}
