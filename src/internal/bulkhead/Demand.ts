import type { Share } from "./Share.ts"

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
  greediest: Share
  /** The tenant whose calls an adaptive limit has been measuring. */
  private reference: Share
  private calls = 0
  private total = 0

  constructor(anonymous: Share) {
    this.greediest = this.reference = anonymous
  }

  called(share: Share): void {
    this.calls++
    this.total += this.holdOf(share) - this.total / memory
    share.calls = this.callsBy(share) + 1
    share.calledAt = this.calls
    if (share !== this.greediest && this.of(share) > this.of(this.greediest)) this.greediest = share
  }

  held(share: Share, millis: number): void {
    share.typicalHold = smoothed(share.typicalHold, millis)
    this.typicalHold = smoothed(this.typicalHold, millis)
  }

  holdOf(share: Share): number {
    return Math.max(leastHold, share.typicalHold ?? this.typicalHold ?? 1)
  }

  /** Whether it asks for less than half as much as a tenant that dominates. */
  isModest(share: Share): boolean {
    if (share === this.greediest) return false
    const most = this.of(this.greediest)
    return most * this.greediest.weight >= dominance * this.total && 2 * this.of(share) < most
  }

  /** True once each time that another tenant comes to dominate. */
  shifted(): boolean {
    if (!this.isModest(this.reference)) return false
    this.reference = this.greediest
    return true
  }

  private of(share: Share): number {
    return (this.callsBy(share) * this.holdOf(share)) / share.weight
  }

  private callsBy({ calls, calledAt }: Share): number {
    return calledAt === this.calls ? calls : calls * Math.exp((calledAt - this.calls) / memory)
  }
}
