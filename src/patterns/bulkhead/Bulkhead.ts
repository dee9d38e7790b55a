import * as Effect from "effect/Effect"
import { BulkheadFull } from "../../Errors.ts"
import {
  type Call,
  type Decision,
  type Guard,
  KeyTable,
  makeError,
  type Permit,
  type Refusal,
  RefusalCache,
  type RunningPolicy,
  type Self
} from "../../extend/Pattern.ts"
import { type BulkheadGroup, BulkheadState } from "./BulkheadState.ts"
import { type BulkheadCounts, BulkheadWaiter } from "./BulkheadWaiter.ts"
import type { BulkheadSettings } from "./options.ts"
import { Lender, Loan } from "./Permit.ts"
import { displacedWaiter, staleWaiter } from "./queueing.ts"
import type { TenantState } from "./TenantState.ts"

export interface BulkheadSnapshot extends Readonly<BulkheadCounts> {
  /** Per key. */
  readonly limit: number
  readonly maxQueue: number
  /** The free permits of the busiest key. */
  readonly available: number
  /** Over all keys. */
  readonly inFlight: number
  readonly queued: number
  readonly keys: number
}

type Entry = Decision | Effect.Effect<Decision>

const lenderIn = (permit: Permit | undefined): Lender | undefined =>
  permit instanceof BulkheadWaiter ? permit.permit : permit instanceof Lender ? permit : undefined

/** Bounds how many calls of each key run at once. */
export class Bulkhead implements Guard, BulkheadGroup {
  readonly policy: RunningPolicy
  settings: BulkheadSettings
  readonly counts: BulkheadCounts = { refused: 0, waited: 0, waitedMillis: 0 }
  readonly states: KeyTable<BulkheadState>
  /** For a server: whether this process is itself overloaded. An adaptive limit falls for as long as it is. */
  strained: (() => boolean) | undefined = undefined
  private readonly self: Self<BulkheadSettings>
  private readonly refusals = new RefusalCache((policy, reason: BulkheadFull["reason"]) =>
    makeError(BulkheadFull, { _tag: "BulkheadFull", policy, reason })
  )

  constructor(self: Self<BulkheadSettings>) {
    this.self = self
    this.policy = self.policy
    this.settings = self.settings
    this.states = new KeyTable(self.policy.settings.maxKeys, (key) => new BulkheadState(this, key))
  }

  enter(call: Call): Entry {
    const state = this.states.acquire(this.keyOf(call), call)
    if (state === undefined) return this.refuse(call, undefined, "TooManyKeys")
    const tenant = (call.tenant === undefined ? state.fairQueue : state.fairQueueOrNew())?.enter(call)
    const reserved = !this.queues && state.reservedAbove(call)
    state.adaptive?.arrived(call.now(), call.clock)
    if (reserved || state.contended || tenant?.atCap || !state.allows(call, false))
      return this.withoutPermit(state, tenant, call)
    // Counted before the Semaphore answers, since another fiber may run in between and must see the cap.
    if (tenant) tenant.inFlight++
    if (state.takeSpare()) return state.grant(call, tenant)
    return Effect.flatMap(state.tryTake, (taken): Effect.Effect<Decision> => {
      if (taken) return Effect.succeed(state.grant(call, tenant))
      if (tenant) {
        tenant.inFlight--
        state.fairQueue?.waiting.reorder(tenant)
      }
      const entry = this.withoutPermit(state, tenant, call)
      return Effect.isEffect(entry) ? (entry as Effect.Effect<Decision>) : Effect.succeed(entry)
    })
  }

  hasSpare(call: Call): boolean {
    const state = this.states.peek(this.keyOf(call))
    if (state === undefined) return true
    if (state.fairQueue?.isAtCap(call) || (!this.queues && state.reservedAbove(call))) return false
    return state.inFlight < state.size && state.queued === 0 && !state.adaptive?.wary && state.allows(call, false)
  }

  refuse(call: Call, tenant: TenantState | undefined, reason: BulkheadFull["reason"]): Refusal {
    this.counts.refused++
    return this.refusals.get(call.policy.name, tenant?.atCap ? "TenantAtCap" : reason)
  }

  snapshot(): BulkheadSnapshot {
    const { states, counts } = this
    let busiest = states.unkeyed
    let inFlight = 0
    let queued = 0
    for (const state of states.all()) {
      inFlight += state.inFlight
      queued += state.queued
      if (state.limit - state.inFlight < busiest.limit - busiest.inFlight) busiest = state
    }
    const { limit } = busiest
    const available = busiest.contended ? 0 : Math.max(0, limit - busiest.inFlight)
    return { ...counts, limit, maxQueue: this.settings.maxQueue, available, inFlight, queued, keys: states.size }
  }

  forget(key: string): void {
    this.states.forget(key)
  }

  tune(): Effect.Effect<void> {
    return this.apply(this.self.settings)
  }

  apply(settings: BulkheadSettings): Effect.Effect<void> {
    this.settings = settings
    this.states.maxKeys = this.policy.settings.maxKeys
    return Effect.forEach(this.states.all(), (state) => state.tune(), { discard: true })
  }

  /** Interrupts the waiting calls of that policy, or everyone's if it is the owner. */
  close(policy: RunningPolicy): void {
    for (const waiter of this.states.all().flatMap((state) => state.fairQueue?.waiting.all() ?? [])) {
      if (policy === this.policy || waiter.call.policy === policy) waiter.resume(Effect.interrupt)
    }
  }

  private keyOf(call: Call): string | undefined {
    return this.self.isKeyed(call) ? call.key : undefined
  }

  private get queues(): boolean {
    return this.settings.maxWait > 0 && this.settings.maxQueue > 0
  }

  private withoutPermit(state: BulkheadState, tenant: TenantState | undefined, call: Call): Entry {
    const lender = lenderIn(call.enclosingPermit((permit): permit is Permit => lenderIn(permit)?.issuer === state))
    if (lender?.isLent === false) {
      state.leave(tenant)
      return new Loan(lender)
    }
    if (state.adaptive && !tenant?.atCap) {
      const now = call.now()
      state.adaptive.delayed(now, now - (state.fairQueue?.waiting.oldest?.since ?? now), state.queued)
      state.report(call)
    }
    return this.enqueue(state, tenant, call, lender)
  }

  private enqueue(state: BulkheadState, entered: TenantState | undefined, call: Call, lender?: Lender): Entry {
    const refuse = (tenant: TenantState | undefined, reason: BulkheadFull["reason"]): Refusal => {
      if (!call.speculative && !tenant?.atCap) state.adaptive?.lost()
      state.leave(tenant)
      return this.refuse(call, tenant, reason)
    }
    if (!this.queues && state.inFlight < state.limit && state.reservedAbove(call)) return refuse(entered, "Shed")
    if (!this.queues || call.speculative) return refuse(entered, "NoPermit")
    if (this.policy.closed || call.policy.closed) {
      state.leave(entered)
      return Effect.interrupt
    }
    const fairQueue = state.fairQueueOrNew()
    const tenant = entered ?? fairQueue.enter(call)
    this.shedStale(state, tenant, call)
    if (fairQueue.waiting.size >= this.settings.maxQueue) {
      const congested = this.settings.queue === "adaptive" && state.adaptive?.wary === true
      const displaced = displacedWaiter(fairQueue.waiting, call.rank, tenant.backlogs[call.rank], congested)
      if (displaced === undefined) return refuse(tenant, "QueueFull")
      displaced.refuse("Shed")
    }
    const waiter = new BulkheadWaiter(this, state, tenant, call)
    lender?.addBorrower(waiter)
    // A permit may have come free between our finding none and our joining the queue.
    return state.inFlight < state.size ? Effect.as(state.serve(), waiter) : waiter
  }

  private shedStale(state: BulkheadState, tenant: TenantState, call: Call): void {
    const { fairQueue, adaptive, usualLatency: latency } = state
    if (latency === undefined || fairQueue === undefined) return
    const now = call.now()
    for (const backlog of [tenant.backlogs[call.rank], fairQueue.waiting.mostExpendable]) {
      const stale = () => backlog && staleWaiter(fairQueue, backlog, now, latency, adaptive)
      for (let waiter = stale(); backlog && waiter; waiter = stale()) {
        backlog.shedAt = now
        waiter.refuse("WaitedTooLong")
      }
    }
  }
}
