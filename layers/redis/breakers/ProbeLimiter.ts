import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Call, Decision, Guard, Permit, Result } from "../../../src/extend/Pattern.ts"
import { isFailure } from "../../../src/Outcome.ts"
import { type Breaker, type Circuit, Machine } from "../core.ts"
import type { SharedStore } from "../store/SharedStore.ts"
import type { Decisions, SharedOpening } from "./Decisions.ts"
import type { ProbeLeases } from "./ProbeLeases.ts"
import type { OperationResult, ProbeResults } from "./script.ts"

/** How long an open circuit that got no slot waits before it asks again. */
const holdMillis = 250

/**
 * While the replicas have opened a circuit together, a call must lease one of its `probes` slots from Redis before it
 * may probe. Every other call goes straight to the local breaker.
 */
export class ProbeLimiter {
  private readonly breaker: Breaker
  private readonly store: SharedStore
  private readonly decisions: Decisions
  private readonly leases: ProbeLeases
  /** Half-open circuits whose free slots have been marked as taken, and how many. */
  private readonly held = new Map<Circuit, { readonly state: Machine.State; readonly slots: number }>()

  constructor(breaker: Breaker, store: SharedStore, decisions: Decisions, leases: ProbeLeases) {
    this.breaker = breaker
    this.store = store
    this.decisions = decisions
    this.leases = leases
  }

  around(inner: Guard): Guard {
    const guard: Guard = { enter: (call) => this.enter(call, inner, guard) }
    return guard
  }

  /** Undoes `hold` for half-open circuits, so that their next call asks Redis for a slot again. */
  release(): void {
    for (const [circuit, { state, slots }] of this.held) {
      if (Machine.isSameStay(circuit.state, state)) circuit.changeProbes(-slots)
    }
    this.held.clear()
  }

  private enter(call: Call, inner: Guard, again: Guard): Decision | Effect.Effect<Decision> {
    const { breaker, decisions, leases } = this
    if (decisions.openings.size === 0 || !this.store.up) return inner.enter(call)
    const opening = decisions.openings.get(breaker.self.isKeyed(call) ? call.key : undefined)
    const circuit = opening && decisions.circuitOf(opening.key)
    circuit?.closeIfIdle(call)
    if (!opening || !circuit || Machine.admitsAll(circuit.state) || !circuit.admits(call)) return inner.enter(call)
    // A call that a probe makes, as for a token, is part of that probe.
    const isOfCircuit = (permit: Permit): permit is Permit => "leased" in permit && permit.leased === circuit
    if (call.enclosingPermit(isOfCircuit)) return inner.enter(call)
    if (opening.leaseRequests >= breaker.settings.probes) return breaker.refusal(circuit, call)

    const answered = Deferred.makeUnsafe<OperationResult["result"] | undefined>()
    const lease = leases.acquire(opening, Machine.probeTimeout(breaker.settings, call.timeout), (result) =>
      Deferred.doneUnsafe(answered, Effect.succeed(result))
    )
    let granted = false
    const permit = {
      leased: circuit,
      needsElapsed: true,
      ready: Effect.map(Deferred.await(answered), (result) => {
        if (result === "busy") this.hold(opening, circuit, call)
        granted = result === "done" || result === undefined
        return granted ? inner : again
      }),
      observe: (result: Result) => leases.end(lease, granted ? this.tallyOf(circuit, result) : undefined)
    }
    return permit
  }

  /** Other replicas have all the slots. This makes the local breaker refuse for a while, without asking Redis. */
  private hold(opening: SharedOpening, circuit: Circuit, call: Call): void {
    if (this.decisions.openings.get(opening.key) !== opening) return
    const { state } = circuit
    if (state._tag === "Open" && state.until <= call.now()) circuit.open("Shared", call.context, undefined, holdMillis)
    if (state._tag !== "HalfOpen") return
    const earlier = this.held.get(circuit)
    const free = Math.max(0, this.breaker.settings.probes - state.probesTaken)
    circuit.changeProbes(free)
    this.held.set(circuit, {
      state,
      slots: free + (earlier && Machine.isSameStay(earlier.state, state) ? earlier.slots : 0)
    })
  }

  private tallyOf(circuit: Circuit, { call, outcome, elapsed }: Result): ProbeResults | undefined {
    const failed = isFailure(outcome)
    const slow = Machine.isSlow(this.breaker.settings, elapsed)
    if (outcome === "ignored" || ((failed || slow) && circuit.blamesTenant(call))) return undefined
    return { calls: 1, failed: Number(failed), slow: Number(slow) }
  }
}
