import type { Cost } from "../../../src/extend/Pattern.ts"
import { CostTotal, type Entry, type LimitSettings, type Meter, Meters } from "../core.ts"
import type { Moment, SharedStore } from "../store/SharedStore.ts"
import { type Adjustment, entriesOf } from "./script.ts"

const neverRead: Moment = { redisTime: 0, at: 0 }

/** Refunds of charges from the same such part of `per` go to Redis as one, which bounds a command's work. */
const refundGroups = 64

/** It always has room for one call, or a small limit would shut a large fleet out. */
const shareOf = (settings: LimitSettings, replicas: number): LimitSettings => {
  const whole = Meters.capacityOf(settings)
  const capacity = Math.max(Math.min(1, whole), whole / replicas)
  return settings.burst === undefined
    ? { ...settings, limit: capacity }
    : { ...settings, limit: settings.limit / replicas, burst: capacity }
}

/**
 * What this replica knows of one limit for one key. While Redis decides, it only predicts waits. While Redis is away
 * it decides: a call must fit both this replica's share and what the fleet had left, supposing that every other
 * replica is taking as much as this one. `take` and `refund` are for those decisions.
 */
export class SharedMeter implements Meter {
  settings: LimitSettings
  readonly redisKey: string
  /** What waiters that have left the queue are asking Redis for. */
  private requested: CostTotal | undefined = undefined
  /** When a call last found no room, unless room has been given back since. */
  refusedAt: number = Number.NEGATIVE_INFINITY
  private read: Moment = neverRead
  private readonly store: SharedStore
  private value = ""
  /** Made from `value` only when it is needed, which it is not for a call that Redis grants. */
  private parsed: Meter | undefined = undefined
  /** What was admitted without Redis. It outlasts an outage, so a Redis that keeps failing earns no fresh shares. */
  private share: Meter | undefined = undefined
  private unsent: Map<number, Adjustment> | undefined = undefined

  constructor(store: SharedStore, settings: LimitSettings, redisKey: string) {
    this.store = store
    this.settings = settings
    this.redisKey = redisKey
  }

  note(value: string, read: Moment): void {
    this.value = value
    this.read = read
    this.parsed = undefined
  }

  /** For the next command: a further charge or, if `difference` is negative, a refund of the one made at `chargedAt`. */
  adjustInRedis(difference: number, chargedAt: number): void {
    const group = difference > 0 ? -1 : Math.floor((chargedAt * refundGroups) / (this.settings.per * 1000))
    this.unsent ??= new Map()
    const [sum, earliest] = this.unsent.get(group) ?? [0, chargedAt]
    this.unsent.set(group, [sum + difference, Math.min(earliest, chargedAt)])
    this.refusedAt = Number.NEGATIVE_INFINITY
  }

  countRequested(cost: Cost, sign: 1 | -1): void {
    this.requested ??= new CostTotal()
    this.requested.add(cost, sign)
  }

  get hasAdjustments(): boolean {
    return this.unsent !== undefined
  }

  takeAdjustments(): Array<Adjustment> {
    const adjustments = [...(this.unsent?.values() ?? [])]
    this.unsent = undefined
    return adjustments
  }

  waitFor(cost: number, now: number, queued = 0): number {
    const ahead = queued + (this.requested?.of(this.settings.name) ?? 0)
    if (this.store.up) return this.fleet.waitFor(cost, now, ahead)
    if (this.store.settings.whenAway !== "local") return 0
    const { ownShare } = this
    return Math.max(
      this.fleet.waitFor(cost, now, ahead * this.replicas),
      // A call that is larger than the share goes when all of the share is free.
      ownShare.waitFor(Math.min(cost, Meters.capacityOf(ownShare.settings)), now, ahead)
    )
  }

  available(now: number): number {
    const left = this.fleet.available(now)
    if (this.store.up) return left
    const { whenAway } = this.store.settings
    if (whenAway !== "local") return whenAway === "allow" ? Meters.capacityOf(this.settings) : 0
    return Math.min(Math.ceil(Meters.wholeUnits(left) / this.replicas), this.ownShare.available(now))
  }

  take(cost: number, now: number): void {
    this.fleet.take(cost * this.replicas, now)
    this.ownShare.take(cost, now)
  }

  refund(cost: number, takenAt: number): void {
    if (takenAt >= this.read.at) this.fleet.refund(cost * this.replicas, takenAt)
    this.ownShare.refund(cost, takenAt)
  }

  /** Until when it holds something that Redis does not. */
  restoredAt(): number {
    return this.share?.restoredAt() ?? 0
  }

  entries(now: number): Array<Entry> {
    return this.share?.entries(now) ?? []
  }

  tune(settings: LimitSettings, now: number): this {
    this.parsed = Meters.retune(this.fleet, settings, now)
    this.share &&= Meters.retune(this.share, shareOf(settings, this.replicas), now)
    this.settings = settings
    return this
  }

  private get replicas(): number {
    return this.store.settings.expectedReplicas
  }

  private get ownShare(): Meter {
    this.share ??= Meters.makeMeter(shareOf(this.settings, this.replicas))
    return this.share
  }

  private get fleet(): Meter {
    if (this.parsed) return this.parsed
    const meter = Meters.makeMeter(this.settings)
    for (const { at, cost } of entriesOf(this.value)) meter.take(cost, this.read.at - (this.read.redisTime - at) / 1000)
    this.parsed = meter
    return meter
  }
}
