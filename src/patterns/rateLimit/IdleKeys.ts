// What idle keys have spent, once the key table has no room for them. A key is only a fingerprint here, in typed arrays.
import { type Entry, type Meter, spentAt } from "./meters.ts"

/** A key's entries go in one bucket of this many slots. */
const bucketSlots = 16
/** A slot holds a fingerprint, or 0 if it is free, a time and a cost. */
const slotWidth = 3
const bucketWidth = bucketSlots * slotWidth
/** The table of one limit grows to about this many slots for each of `maxKeys`: 12 MiB by default. */
const slotsPerKey = 50
/** However small `maxKeys` is. */
const leastMaxSlots = 2 ** 17
/** A window's log is kept as one entry for each such part of `per`, so its room comes back at most that much late. */
const partsOfPeriod = 4

const mix = (hash: number, factor: number): number => Math.imul(hash ^ (hash >>> 15), factor)

/** 53 bits, and never 0. */
const fingerprintOf = (key: string, seed: number): number => {
  let [low, high] = [seed | 0, (seed * 2 ** -21) | 0]
  for (let index = 0; index < key.length; index++) {
    low = mix(low + key.charCodeAt(index), 0x85ebca6b)
    high = mix(high ^ low, 0xc2b2ae35)
  }
  return (mix(high, 0x27d4eb2f) >>> 11) * 2 ** 32 + (mix(mix(low + high, 0x165667b1), 1) >>> 0) || 1
}

/** Merges the entries of each part of the period into the latest of them. */
const compact = (entries: ReadonlyArray<Entry>, per: number): Array<Entry> => {
  const parts = new Map<number, Entry>()
  for (const { at, cost } of entries) {
    const part = Math.floor((at * partsOfPeriod) / per)
    parts.set(part, { at, cost: cost + (parts.get(part)?.cost ?? 0) })
  }
  return [...parts.values()]
}

/** The idle keys of one limit. It doubles when a bucket is full. At its bound, it gives up the least spent keys. */
class FingerprintTable {
  /** When all that it holds has been restored. */
  emptyAt = 0
  private slots = new Float64Array(bucketWidth)

  /** Oldest first. */
  find(fingerprint: number, remove: boolean): Array<Entry> {
    const { slots } = this
    const entries: Array<Entry> = []
    const start = this.bucketOf(fingerprint)
    for (let slot = start; slot < start + bucketWidth; slot += slotWidth) {
      if (slots[slot] !== fingerprint) continue
      entries.push({ at: slots[slot + 1] as number, cost: slots[slot + 2] as number })
      if (remove) slots[slot] = 0
    }
    return entries.sort((one, other) => one.at - other.at)
  }

  add(fingerprint: number, meter: Meter, maxSlots: number, now: number): void {
    const { settings } = meter
    const spent = (at: number, cost: number): number => spentAt(settings, at, cost, now)
    const entries = compact(meter.entries(now), settings.per)
    const total = entries.reduce((sum, { at, cost }) => sum + spent(at, cost), 0)
    while (this.freeSlots(fingerprint, spent) < entries.length) {
      if (this.slots.length < maxSlots * slotWidth) this.grow()
      else if (!this.dropLeastSpent(fingerprint, total, spent)) return
    }
    for (const { at, cost } of entries) this.put(fingerprint, at, cost)
    this.emptyAt = Math.max(this.emptyAt, meter.restoredAt())
  }

  private bucketOf(fingerprint: number): number {
    return (fingerprint & (this.slots.length / bucketWidth - 1)) * bucketWidth
  }

  /** Frees the slots of the key's bucket that have been restored, and counts those that are free. */
  private freeSlots(fingerprint: number, spent: (at: number, cost: number) => number): number {
    const { slots } = this
    const start = this.bucketOf(fingerprint)
    let free = 0
    for (let slot = start; slot < start + bucketWidth; slot += slotWidth) {
      if (slots[slot] !== 0 && spent(slots[slot + 1] as number, slots[slot + 2] as number) > 0) continue
      slots[slot] = 0
      free++
    }
    return free
  }

  /** Drops nothing unless a key of the bucket has spent less than `than`, so a flood cannot push out its equals. */
  private dropLeastSpent(fingerprint: number, than: number, spent: (at: number, cost: number) => number): boolean {
    const { slots } = this
    const start = this.bucketOf(fingerprint)
    let [least, dropped] = [than, 0]
    for (let candidate = start; candidate < start + bucketWidth; candidate += slotWidth) {
      let total = 0
      const alone = spent(slots[candidate + 1] as number, slots[candidate + 2] as number)
      if (slots[candidate] === 0 || alone >= least) continue
      for (let slot = start; slot < start + bucketWidth; slot += slotWidth) {
        if (slots[slot] === slots[candidate]) total += spent(slots[slot + 1] as number, slots[slot + 2] as number)
      }
      if (total < least) [least, dropped] = [total, slots[candidate] as number]
    }
    return dropped !== 0 && this.find(dropped, true).length > 0
  }

  /** The bucket must have a free slot. */
  private put(fingerprint: number, at: number, cost: number): void {
    const { slots } = this
    let slot = this.bucketOf(fingerprint)
    while (slots[slot] !== 0) slot += slotWidth
    slots[slot] = fingerprint
    slots[slot + 1] = at
    slots[slot + 2] = cost
  }

  private grow(): void {
    const old = this.slots
    this.slots = new Float64Array(2 * old.length)
    for (let slot = 0; slot < old.length; slot += slotWidth) {
      if (old[slot] !== 0) this.put(old[slot] as number, old[slot + 1] as number, old[slot + 2] as number)
    }
  }
}

export class IdleKeys {
  private readonly byLimit = new Map<string, FingerprintTable>()
  /** Differs in each limiter, so that callers cannot choose keys that share a bucket with someone else's. */
  private readonly seed = Math.floor(Math.random() * 2 ** 53)

  save(key: string, meters: ReadonlyArray<Meter>, maxKeys: number, now: number): void {
    for (const [name, { emptyAt }] of this.byLimit) if (emptyAt <= now) this.byLimit.delete(name)
    for (const meter of meters) {
      if (meter.restoredAt() <= now) continue
      const table = this.byLimit.get(meter.settings.name) ?? new FingerprintTable()
      this.byLimit.set(meter.settings.name, table)
      table.add(fingerprintOf(key, this.seed), meter, Math.max(leastMaxSlots, maxKeys * slotsPerKey), now)
    }
  }

  /** Charges new meters what the key had spent. With `remove`, they are then its only record. */
  restore(key: string, meters: ReadonlyArray<Meter>, remove: boolean): void {
    if (this.byLimit.size === 0) return
    const fingerprint = fingerprintOf(key, this.seed)
    for (const meter of meters) {
      const entries = this.byLimit.get(meter.settings.name)?.find(fingerprint, remove) ?? []
      for (const { at, cost } of entries) meter.take(cost, at)
    }
  }
}
