import * as Duration from "effect/Duration"
import { constVoid } from "effect/Function"
import type { Transition } from "../../../src/Events.ts"
import { type Breaker, type Circuit, Machine, openWaits } from "../core.ts"
import { type BreakerRecords, type Changes, everyKey, type Key, type Target } from "./BreakerRecords.ts"
import { type Decision, keptFor, maxCircuits, type Operation, type ProbeResults } from "./script.ts"

/** A circuit that is open because the replicas together decided so. */
export interface SharedOpening {
  readonly key: Key
  readonly decision: Decision
  /** When Redis forgets the decision, on this replica's clock. */
  readonly forgetAt: number
  /** How many of this replica's calls are waiting for Redis to grant a probe slot. */
  leaseRequests: number
}

/** Caps a wait, since Redis cannot store an infinite one. */
const storable = (millis: number): number => Math.ceil(Math.min(millis, Duration.toMillis("365 days")))

/** Bounds the steps through the `openFor` schedule. Any schedule has reached its longest wait by then. */
const maxRounds = 64

/** Transitions that say nothing new of the dependency. */
const notVerdicts: ReadonlyArray<Transition["reason"]> = ["Shared", "Manual", "WaitOver", "Idle"]

/**
 * Sends the local breaker's transitions to Redis as votes, and opens or closes it when the replicas decide together.
 */
export class Decisions {
  readonly openings: Map<Key, SharedOpening> = new Map()
  private readonly breaker: Breaker
  private readonly records: BreakerRecords
  private readonly replica: string
  /** Keys whose last transition could not be sent. `sync` tries again. */
  private readonly unpublished = new Set<Key>()

  constructor(breaker: Breaker, records: BreakerRecords, replica: string) {
    this.breaker = breaker
    this.records = records
    this.replica = replica
  }

  /** A tenant's own circuit stays in this process. */
  onTransition({ key, tenant, reason }: Transition): void {
    if (tenant !== undefined) return
    if (!notVerdicts.includes(reason)) this.publish(key)
  }

  sync(): void {
    const now = this.records.store.now()
    for (const { key, forgetAt } of this.openings.values()) if (forgetAt < now) this.openings.delete(key)
    for (const key of [...this.unpublished]) this.publish(key)
  }

  /** Drops what is known of these keys, because an operator's override has replaced it. */
  forget(target: Target): void {
    for (const keys of [this.openings, this.unpublished]) {
      if (target === everyKey) keys.clear()
      else keys.delete(target)
    }
  }

  applyChanges(changes: Changes, hasPendingOverride: (key: Key) => boolean): void {
    for (const [key, { verdict: decision }] of changes.circuits) {
      if (decision && decision.id !== this.openings.get(key)?.decision.id && !hasPendingOverride(key))
        this.applyDecision(key, decision, changes)
    }
    if (!changes.complete) return
    for (const key of this.openings.keys()) if (!changes.circuits.get(key)?.verdict) this.openings.delete(key)
  }

  /** Applies the breaker's own thresholds to the probes of all replicas, and stores the outcome if there is one. */
  evaluateProbes(opening: SharedOpening, tally: ProbeResults): void {
    const state = Machine.halfOpen()
    Object.assign(state.window, tally)
    const reason = Machine.verdict(state, this.breaker.settings)
    if (reason !== undefined)
      this.records.submit(opening.key, this.conclusion(opening, reason === "ProbesPassed"), constVoid)
  }

  /** Stops following a decision that Redis no longer has. */
  drop(opening: SharedOpening): void {
    if (this.openings.get(opening.key) === opening) this.openings.delete(opening.key)
  }

  circuitOf(key: Key): Circuit | undefined {
    return this.breaker.circuits.keys.peek(key)
  }

  private applyDecision(key: Key, decision: Decision, { now, fiber }: Changes): void {
    const { breaker, records, openings } = this
    const wasOpen = openings.delete(key)
    if (decision.openUntil === undefined) {
      const circuit = this.circuitOf(key)
      if (wasOpen && circuit && Machine.isTripped(circuit.state)) circuit.enter("Closed", "Shared")
      return
    }
    const circuit = breaker.circuits.keys.acquire(key, records.store)
    if (circuit === undefined) return
    const { _tag } = circuit.state
    if (_tag === "Closed" || _tag === "Open" || _tag === "HalfOpen") {
      const wait = Math.max(0, decision.openUntil - now)
      openings.set(key, { key, decision, forgetAt: records.store.now() + wait + keptFor.verdict, leaseRequests: 0 })
      this.unpublished.delete(key)
      circuit.open("Shared", fiber.context, undefined, wait)
    }
    breaker.circuits.release(circuit)
  }

  private publish(key: Key): void {
    const { records, replica, openings, unpublished } = this
    const state = this.circuitOf(key)?.state
    const opening = openings.get(key)
    if (state?._tag === "HalfOpen") return
    unpublished.delete(key)
    const openFor = state?._tag === "Open" ? storable(Math.max(0, state.until - records.store.now())) : 0
    const operation: Operation = opening
      ? this.conclusion(opening, state?._tag !== "Open")
      : { op: "vote", replica, openFor, quorum: records.store.settings.quorum }
    records.submit(key, operation, (answer) => {
      if (answer === undefined && unpublished.size < maxCircuits) unpublished.add(key)
      if (answer?.result !== "stale" || !opening) return
      // Redis has lost the decision, so the transition is sent again as an ordinary vote.
      this.drop(opening)
      if (!openings.has(key)) this.publish(key)
    })
  }

  private conclusion({ decision }: SharedOpening, recovered: boolean): Operation {
    return { op: "conclude", id: decision.id, openFor: recovered ? undefined : this.waitOfRound(decision.round + 1) }
  }

  /** Replays the `openFor` schedule up to this round, because other replicas may have ended the earlier ones. */
  private waitOfRound(round: number): number {
    const { store } = this.records
    const next = openWaits(this.breaker.settings.openFor.schedule)
    let wait = 0
    for (let step = 0; step <= Math.min(round, maxRounds); step++)
      wait = next(store.context, store.toRedisTime(store.now()))
    return storable(wait)
  }
}
