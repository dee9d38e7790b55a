import * as Duration from "effect/Duration"
import { capacityOf, type Meter, makeMeter, retune } from "../../../src/patterns/rateLimit/meters.ts"
import type { LimitSettings } from "../../../src/patterns/rateLimit/options.ts"
import { type Quota, quotaOf, wholeUnits } from "../../../src/patterns/rateLimit/snapshot.ts"
import type { Moment, SharedStore } from "../store/SharedStore.ts"
import { entriesOf } from "./script.ts"

const neverRead: Moment = { redisTime: 0, at: 0 }

/** It always has room for one call, or a small limit would shut a large fleet out. */
const shareOf = (settings: LimitSettings, replicas: number): LimitSettings => {
  const capacity = Math.max(Math.min(1, capacityOf(settings)), capacityOf(settings) / replicas)
  return settings.burst === undefined
    ? { ...settings, limit: capacity }
    : { ...settings, limit: settings.limit / replicas, burst: capacity }
}

/**
 * What this replica knows of one limit for one key. While Redis decides, it only predicts waits. While Redis is away
 * it decides: a call must fit both this replica's share and what the fleet had left, supposing that every other
 * replica is taking as much as this one.
 */
export class Gauge {
  settings: LimitSettings
  readonly redisKey: string
  private readonly store: SharedStore
  private value = ""
  private read: Moment = neverRead
  /** Made from `value` only when it is needed, which it is not for a call that Redis grants. */
  private parsed: Meter | undefined = undefined
  /** What was admitted without Redis. It outlasts an outage, so a Redis that keeps failing earns no fresh shares. */
  private share: Meter | undefined = undefined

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

  /** How long until `cost` could start, behind calls that cost `ahead` in all. */
  waitFor(ahead: number, cost: number, now: number): number {
    if (!this.decides) return this.fleet.waitFor(ahead + cost, now)
    const { ownShare } = this
    return Math.max(
      this.fleet.waitFor(ahead * this.replicas + cost, now),
      // A call that is larger than the share goes when all of the share is free.
      ownShare.waitFor(ahead + Math.min(cost, capacityOf(ownShare.settings)), now)
    )
  }

  available(now: number): number {
    const left = this.fleet.available(now)
    if (this.store.up) return left
    const { whenAway } = this.store.settings
    if (whenAway !== "local") return whenAway === "allow" ? capacityOf(this.settings) : 0
    return Math.min(Math.ceil(wholeUnits(left) / this.replicas), this.ownShare.available(now))
  }

  /** `unstarted` has been granted to calls that come after the one that is asking. */
  quota(unstarted: number, now: number): Quota {
    const remaining = wholeUnits(this.available(now) + unstarted)
    const quota = { ...quotaOf(this.fleet, now), remaining }
    if (!this.decides) return quota
    const { resetsIn } = quotaOf(this.ownShare, now)
    const wait = remaining === 0 ? Duration.millis(Math.ceil(this.waitFor(0, 1, now))) : resetsIn
    return { ...quota, resetsIn: wait }
  }

  takeLocally(cost: number, now: number): void {
    this.fleet.take(cost * this.replicas, now)
    this.ownShare.take(cost, now)
  }

  refundLocally(cost: number, takenAt: number): void {
    if (takenAt >= this.read.at) this.fleet.refund(cost * this.replicas, takenAt)
    this.ownShare.refund(cost, takenAt)
  }

  /** Until when it holds something that Redis does not. */
  keepUntil(): number {
    return this.share?.restoredAt() ?? 0
  }

  tune(settings: LimitSettings, now: number): this {
    this.parsed = retune(this.fleet, settings, now)
    this.share &&= retune(this.share, shareOf(settings, this.replicas), now)
    this.settings = settings
    return this
  }

  private get decides(): boolean {
    return !this.store.up && this.store.settings.whenAway === "local"
  }

  private get replicas(): number {
    return this.store.settings.expectedReplicas
  }

  private get ownShare(): Meter {
    this.share ??= makeMeter(shareOf(this.settings, this.replicas))
    return this.share
  }

  private get fleet(): Meter {
    if (this.parsed) return this.parsed
    const meter = makeMeter(this.settings)
    for (const { at, cost } of entriesOf(this.value)) meter.take(cost, this.read.at - (this.read.redisTime - at) / 1000)
    this.parsed = meter
    return meter
  }
}
