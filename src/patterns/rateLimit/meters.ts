// How much of one limit is free. Both kinds work it out from the time they are given: nothing refills in the background.
import { Ring } from "../../internal/collections/Ring.ts"
import type { LimitSettings } from "./options.ts"

/** Costs may be fractions, whose sums are inexact. */
const rounding = 1e-9

export interface Meter {
  settings: LimitSettings
  available(now: number): number
  /** How long until `cost` could have started, if it started as early as possible. 0 if it fits now. */
  waitFor(cost: number, now: number): number
  take(cost: number, now: number): void
  /** Undoes the `take` made at `takenAt`. */
  refund(cost: number, takenAt: number): void
  /** When it is wholly free again. */
  restoredAt(): number
}

export const capacityOf = ({ limit, burst }: LimitSettings): number => burst ?? limit

/** Never more than `limit` in any span of `per`: a log of what was taken, and when. */
class StrictWindow implements Meter {
  settings: LimitSettings
  private readonly times = new Ring()
  /** A running total of the cost, up to and including each entry. */
  private readonly totals = new Ring()
  private taken = 0
  private expired = 0
  private lastEntryOpenedAt = 0

  constructor(settings: LimitSettings) {
    this.settings = settings
  }

  available(now: number): number {
    while (this.times.size > 0 && this.times.get(0) + this.settings.per <= now + rounding) {
      this.times.shift()
      this.expired = this.totals.shift()
    }
    if (this.times.size === 0) this.taken = this.expired = 0
    return this.settings.limit - (this.taken - this.expired)
  }

  waitFor(cost: number, now: number): number {
    if (cost <= this.available(now) + rounding) return 0
    const { limit, per } = this.settings
    // Each whole `limit` of the cost takes one more period.
    const periods = Math.max(0, Math.ceil(cost / limit - rounding) - 1)
    const mustExpire = this.taken + cost - (periods + 1) * limit - rounding
    if (mustExpire <= this.expired) return periods * per
    return this.times.get(firstAtLeast(this.totals, mustExpire)) + (periods + 1) * per - now
  }

  take(cost: number, now: number): void {
    if (cost === 0) return
    this.taken += cost
    const last = this.times.size - 1
    // Calls close in time share an entry, stamped with the latest, so a large limit does not need a large log.
    if (last >= 0 && now - this.lastEntryOpenedAt < this.grain()) {
      this.times.set(last, now)
      this.totals.set(last, this.taken)
      return
    }
    this.lastEntryOpenedAt = now
    this.times.push(now)
    this.totals.push(this.taken)
  }

  refund(cost: number, takenAt: number): void {
    if (this.times.size === 0 || takenAt < this.times.get(0) - this.grain()) return
    this.taken -= cost
    for (let entry = firstAtLeast(this.times, takenAt); entry < this.totals.size; entry++) {
      this.totals.set(entry, this.totals.get(entry) - cost)
    }
  }

  restoredAt(): number {
    return this.times.size === 0 ? 0 : this.times.get(this.times.size - 1) + this.settings.per
  }

  private grain(): number {
    const { limit, per } = this.settings
    return limit > 65_536 ? per / 4_096 : Math.min(1, per / 1_000)
  }
}

/** The first position that holds at least `value`, in a ring that is in order. The last if there is none. */
const firstAtLeast = (ring: Ring, value: number): number => {
  let low = 0
  for (let high = ring.size - 1; low < high; ) {
    const middle = (low + high) >> 1
    if (ring.get(middle) < value) low = middle + 1
    else high = middle
  }
  return low
}

/** Holds up to `burst` tokens, and gains `limit` of them every `per`. */
class TokenBucket implements Meter {
  settings: LimitSettings
  private spent = 0
  private countedAt = 0

  constructor(settings: LimitSettings) {
    this.settings = settings
  }

  available(now: number): number {
    const { limit, per } = this.settings
    if (now > this.countedAt) {
      this.spent = Math.max(0, this.spent - ((now - this.countedAt) * limit) / per)
      this.countedAt = now
    }
    return capacityOf(this.settings) - this.spent
  }

  waitFor(cost: number, now: number): number {
    const missing = cost - this.available(now)
    return missing <= rounding ? 0 : (missing * this.settings.per) / this.settings.limit
  }

  take(cost: number, now: number): void {
    this.available(now)
    this.spent += cost
  }

  refund(cost: number): void {
    this.spent = Math.max(0, this.spent - cost)
  }

  restoredAt(): number {
    return this.countedAt + (this.spent * this.settings.per) / this.settings.limit
  }
}

export const makeMeter = (settings: LimitSettings): Meter =>
  settings.burst === undefined ? new StrictWindow(settings) : new TokenBucket(settings)

/** The meter under new settings. What has been spent stays spent. */
export const retune = (meter: Meter, settings: LimitSettings, now: number): Meter => {
  const spent = capacityOf(meter.settings) - meter.available(now)
  if (meter instanceof TokenBucket === (settings.burst !== undefined)) {
    meter.settings = settings
    return meter
  }
  const other = makeMeter(settings)
  other.take(spent, now)
  return other
}
