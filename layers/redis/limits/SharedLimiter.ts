import * as Effect from "effect/Effect"
import type { Slot } from "../../../src/extend/Extension.ts"
import type { Call, Decision, RunningPolicy } from "../../../src/extend/Pattern.ts"
import { KeyTable } from "../../../src/internal/collections/KeyTable.ts"
import type { Limiter } from "../../../src/patterns/rateLimit/Limiter.ts"
import type { LimitSettings, RateLimitSettings } from "../../../src/patterns/rateLimit/options.ts"
import {
  type Quota,
  type RateLimitSnapshot,
  type StandIn,
  wholeUnits
} from "../../../src/patterns/rateLimit/snapshot.ts"
import { keySuffix, limitKey } from "../keys.ts"
import type { SharedStore } from "../store/SharedStore.ts"
import { Gauge } from "./Gauge.ts"
import { Lane, roomIn } from "./Lane.ts"
import { Rounds } from "./Rounds.ts"
import { Ticket, type Verdict } from "./Ticket.ts"

/** Undecided calls, over all keys, besides `maxQueue`. Only calls that come faster than Redis can answer reach it. */
const maxBacklog = 100_000

/** Takes the place of a limiter's own stage, and has Redis decide. */
export class SharedLimiter implements StandIn {
  readonly pattern: Limiter
  private readonly store: SharedStore
  private readonly rounds: Rounds
  private readonly lanes: KeyTable<Lane>
  private readonly undecorate: () => void
  private settings: RateLimitSettings
  private limits: ReadonlyArray<{ readonly settings: LimitSettings; readonly redisKey: string }> = []

  constructor(store: SharedStore, slot: Slot<Limiter>) {
    const limiter = slot.instance
    this.store = store
    this.pattern = limiter
    this.settings = limiter.settings
    this.rounds = new Rounds(store, limiter)
    this.lanes = new KeyTable(
      limiter.self.policy.settings.maxKeys,
      (key) => new Lane(key, this.gaugesFor(key, false, []))
    )
    this.tune()
    this.undecorate = slot.decorate(() => this)
    limiter.standIn = this
  }

  /** Follows the limiter's settings. What has been spent stays spent. */
  tune(): void {
    const { pattern: limiter, store, rounds } = this
    const { common } = rounds.queues
    this.settings = limiter.settings
    this.limits = this.settings.limits.map((settings) => ({
      settings,
      redisKey: limitKey(store.settings.prefix, limiter.self.policy.name, settings.name)
    }))
    this.lanes.maxKeys = limiter.self.policy.settings.maxKeys
    common.gauges = this.gaugesFor(undefined, true, common.gauges)
    for (const lane of this.lanes.all()) {
      lane.gauges = this.gaugesFor(lane.key, false, lane.gauges)
      if (lane.first) rounds.wake(lane)
    }
    this.dismissWhere(({ call, cost }) => limiter.checkCost(call, cost) as Verdict | undefined)
  }

  /** Interrupts the undecided calls of a policy that has closed, or everyone's if it is the owner. */
  dismiss(host: RunningPolicy): void {
    this.dismissWhere(({ call }) =>
      host === this.pattern.self.policy || call.policy === host ? Effect.interrupt : undefined
    )
  }

  /** Hands the limiter back, with the calls that are undecided. */
  close(): void {
    this.undecorate()
    if (this.pattern.standIn === this) this.pattern.standIn = undefined
    this.dismissWhere(() => Effect.succeed(this.pattern))
  }

  /** Asks Redis, unless the caller has only just been admitted or refused by it. */
  quotas(key: string | undefined): Effect.Effect<ReadonlyArray<Quota>> {
    const { store, lanes, rounds } = this
    const read = (gauges: ReadonlyArray<Gauge>, { ofKey, ofAll } = { ofKey: 0, ofAll: 0 }): ReadonlyArray<Quota> => {
      const now = store.now()
      const common = rounds.queues.common.gauges
      return [...gauges.map((gauge) => gauge.quota(ofKey, now)), ...common.map((gauge) => gauge.quota(ofAll, now))]
    }
    const known = lanes.peek(key)
    if (known && known === rounds.resuming.lane) return Effect.succeed(read(known.gauges, rounds.resuming))
    if (known?.spentUntil !== undefined && store.now() < known.spentUntil) return Effect.succeed(read(known.gauges))
    return Effect.callback((resume) => {
      const lane = lanes.peek(key) ?? new Lane(key, this.gaugesFor(key, false, []))
      lane.onAnswer(() => resume(Effect.succeed(read(lane.gauges))))
      rounds.wake(lane)
    })
  }

  /** Whether a hedge could start now, as far as this replica knows. Redis still has the last word. */
  hasSpare(call: Call): boolean {
    const lane = this.lanes.peek(this.pattern.keyOf(call))
    if (lane === undefined) return true
    const room = roomIn([...lane.gauges, ...this.rounds.queues.common.gauges], this.store.now())
    return lane.waiting.size === 0 && room >= (call.options.cost ?? 1)
  }

  snapshot(): RateLimitSnapshot {
    const now = this.store.now()
    let available = roomIn(this.rounds.queues.common.gauges, now)
    let waiting = 0
    for (const lane of this.lanes.all()) {
      available = Math.min(available, roomIn(lane.gauges, now))
      waiting += lane.waiting.size
    }
    return { ...this.pattern.counts, available: wholeUnits(available), waiting, keys: this.lanes.size }
  }

  enter(call: Call): Decision | Effect.Effect<Decision> {
    const { pattern: limiter, lanes, rounds } = this
    const { queues } = rounds
    if (limiter.settings !== this.settings) this.tune()
    const cost = call.options.cost ?? 1
    const unfit = limiter.checkCost(call, cost)
    if (unfit) return unfit
    if (queues.size >= maxBacklog + this.settings.maxQueue) return limiter.refuse(call, "QueueFull")
    const lane = lanes.acquire(limiter.keyOf(call), this.store)
    if (lane === undefined) return limiter.refuse(call, "TooManyKeys")
    const refusal = queues.refuseAtOnce(lane, call, cost)
    if (refusal) {
      lanes.release(lane)
      return refusal as Decision
    }

    const ticket = new Ticket(call, lane, cost)
    queues.enter(ticket)
    let handedBack = false
    return {
      heedsDeadline: true,
      ready: Effect.map(ticket.awaitVerdict(), (verdict) => {
        handedBack = verdict === limiter
        return verdict
      }),
      leave: ({ started }) => {
        // Only an interruption leaves it undecided.
        queues.dismiss(ticket, Effect.interrupt)
        if (started && !handedBack) limiter.counts.permitted++
        else if (ticket.charge) rounds.refund(ticket, ticket.charge)
        lanes.release(lane)
      }
    }
  }

  private dismissWhere(verdictFor: (ticket: Ticket) => Verdict | undefined): void {
    for (const ticket of this.lanes.all().flatMap((lane) => (lane.first ? lane.all() : []))) {
      const verdict = ticket.undecided && verdictFor(ticket)
      if (verdict) this.rounds.queues.dismiss(ticket, verdict)
    }
  }

  private gaugesFor(key: string | undefined, acrossKeys: boolean, before: ReadonlyArray<Gauge>): Array<Gauge> {
    const suffix = keySuffix(key)
    return this.limits
      .filter(({ settings }) => settings.acrossKeys === acrossKeys)
      .map(
        ({ settings, redisKey }) =>
          before.find((gauge) => gauge.settings.name === settings.name)?.tune(settings, this.store.now()) ??
          // A limit that a reload makes common must not meet the count of the calls that have no key.
          new Gauge(this.store, settings, acrossKeys ? `${redisKey}:*` : redisKey + suffix)
      )
  }
}
