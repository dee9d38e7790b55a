// How much of one limit is free. Both kinds work it out from the time they are given: nothing refills in the background.
import { Ring } from "../../internal/collections/Ring.ts"
import type { LimitSettings } from "./options.ts"

/** Costs may be fractions, whose sums are inexact. */
const rounding = 1e-9

/** What was taken at one time. */
export interface Entry {
  readonly at: number
  readonly cost: number
}

export interface Meter {
  readonly settings: LimitSettings
  /** Below 0 while it is in debt. */
  available(now: number): number
  /** How long until `cost` could start, if it and the cost `ahead` of it started as early as possible. 0 if it fits now. */
  waitFor(cost: number, now: number, ahead?: number): number
  /** Takes the cost whether or not it fits. */
  take(cost: number, now: number): void
  /** Undoes the `take` made at `takenAt`, or a part of it. */
  refund(cost: number, takenAt: number): void
  /** When it is wholly free again. */
  restoredAt(): number
  /** What a new meter must `take` to be like this one, oldest first. */
  entries(now: number): Array<Entry>
}

export const capacityOf = ({ limit, burst }: LimitSettings): number => burst ?? limit

export const wholeUnits = (available: number): number => Math.max(0, Math.floor(available + rounding))

/** How much of an entry still counts. */
export const spentAt = ({ limit, per, burst }: LimitSettings, at: number, cost: number, now: number): number =>
  burst === undefined ? (at + per > now ? cost : 0) : Math.max(0, cost - ((now - at) * limit) / per)

/** Above this limit, a window's log is kept to `largeLogEntries`, and not to an entry for each millisecond. */
const largeLimit = 65_536
const largeLogEntries = 4_096

/** Never more than `limit` in any span of `per`: a log of what was taken, and when. */
class StrictWindow implements Meter {
  settings: LimitSettings
  /** Two numbers for each entry: its time, and the running total of the cost up to and including it. */
  private readonly log = new Ring()
  private taken = 0
  private expired = 0
  private lastExpiredAt = Number.NEGATIVE_INFINITY
  private lastEntryOpenedAt = 0

  constructor(settings: LimitSettings) {
    this.settings = settings
  }

  available(now: number): number {
    const { log, settings } = this
    while (log.size > 0 && log.get(0) + settings.per <= now + rounding) {
      this.lastExpiredAt = log.shift()
      this.expired = log.shift()
    }
    if (log.size === 0) this.taken = this.expired = 0
    return settings.limit - (this.taken - this.expired)
  }

  waitFor(own: number, now: number, ahead = 0): number {
    const cost = own + ahead
    if (cost <= this.available(now) + rounding) return 0
    const { limit, per } = this.settings
    // Each whole `limit` of the cost takes one more period.
    const periods = Math.max(0, Math.ceil(cost / limit - rounding) - 1)
    const mustExpire = this.taken + cost - (periods + 1) * limit - rounding
    if (mustExpire <= this.expired) return periods * per
    return this.log.get(this.firstAtLeast("total", mustExpire)) + (periods + 1) * per - now
  }

  take(cost: number, now: number): void {
    if (cost === 0) return
    const { log } = this
    const { limit, per } = this.settings
    const grain = limit > largeLimit ? per / largeLogEntries : Math.min(1, per / 1_000)
    this.taken += cost
    // Calls close in time share an entry, stamped with the latest, so a large limit does not need a large log.
    if (log.size > 0 && now - this.lastEntryOpenedAt < grain) {
      log.set(log.size - 2, now)
      log.set(log.size - 1, this.taken)
      return
    }
    this.lastEntryOpenedAt = now
    // Whole costs make at most `limit` entries.
    const expected = log.size < 2 * limit ? 2 * Math.ceil(limit) : undefined
    log.push(now, expected)
    log.push(this.taken, expected)
  }

  refund(cost: number, takenAt: number): void {
    const { log } = this
    if (log.size === 0 || takenAt <= this.lastExpiredAt) return
    const entry = this.firstAtLeast("time", takenAt)
    const back = Math.min(cost, this.costOf(entry))
    this.taken -= back
    for (let total = entry + 1; total < log.size; total += 2) log.set(total, log.get(total) - back)
  }

  restoredAt(): number {
    return this.log.size === 0 ? 0 : this.log.get(this.log.size - 2) + this.settings.per
  }

  entries(now: number): Array<Entry> {
    this.available(now)
    const entries: Array<Entry> = []
    for (let entry = 0; entry < this.log.size; entry += 2)
      entries.push({ at: this.log.get(entry), cost: this.costOf(entry) })
    return entries
  }

  private costOf(entry: number): number {
    return this.log.get(entry + 1) - (entry === 0 ? this.expired : this.log.get(entry - 1))
  }

  /** The position of the first entry with at least this time or total, or else of the last. */
  private firstAtLeast(field: "time" | "total", value: number): number {
    let low = 0
    for (let high = this.log.size / 2 - 1; low < high; ) {
      const middle = (low + high) >> 1
      if (this.log.get(2 * middle + (field === "time" ? 0 : 1)) < value) low = middle + 1
      else high = middle
    }
    return 2 * low
  }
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

  waitFor(cost: number, now: number, ahead = 0): number {
    const missing = cost + ahead - this.available(now)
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

  entries(): Array<Entry> {
    return [{ at: this.countedAt, cost: this.spent }]
  }
}

export const makeMeter = (settings: LimitSettings): Meter =>
  settings.burst === undefined ? new StrictWindow(settings) : new TokenBucket(settings)

/** The meter under new settings. What has been spent stays spent. */
export const retune = (meter: Meter, settings: LimitSettings, now: number): Meter => {
  const spent = capacityOf(meter.settings) - meter.available(now)
  if (settings.burst === undefined ? meter instanceof StrictWindow : meter instanceof TokenBucket) {
    return Object.assign(meter, { settings })
  }
  const other = makeMeter(settings)
  other.take(spent, now)
  return other
}
