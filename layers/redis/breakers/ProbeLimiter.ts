import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { AnyExit, Call } from "../../../src/engine/Call.ts"
import type { AnyEffect, Run, Stage } from "../../../src/engine/Stage.ts"
import type { Breaker } from "../../../src/patterns/circuitBreaker/Breaker.ts"
import type { Circuit } from "../../../src/patterns/circuitBreaker/Circuit.ts"
import { admitsAll, admitsAt, type State } from "../../../src/patterns/circuitBreaker/machine.ts"
import type { SharedStore } from "../store/SharedStore.ts"
import type { Decisions, SharedOpening } from "./Decisions.ts"
import type { ProbeLeases } from "./ProbeLeases.ts"
import type { OperationResult, ProbeResults } from "./script.ts"

type HalfOpen = Extract<State, { _tag: "HalfOpen" }>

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
  private readonly held = new Map<HalfOpen, { readonly circuit: Circuit; readonly slots: number }>()

  constructor(breaker: Breaker, store: SharedStore, decisions: Decisions, leases: ProbeLeases) {
    this.breaker = breaker
    this.store = store
    this.decisions = decisions
    this.leases = leases
  }

  run(call: Call, next: Run, inner: Stage): AnyEffect {
    const { breaker, decisions, leases } = this
    const opening = decisions.openings.size > 0 ? decisions.openings.get(breaker.keyOf(call)) : undefined
    const circuit = opening && this.store.up ? decisions.circuitOf(opening.key) : undefined
    if (!opening || !circuit || admitsAll(circuit.state) || !admitsAt(circuit.state, breaker.settings, call.now())) {
      return inner(call, next)
    }
    if (opening.leaseRequests >= breaker.settings.probes) return call.refuse(breaker.refusal(circuit, call))

    const attempts = call.attempts
    const answered = Deferred.makeUnsafe<OperationResult["result"] | undefined>()
    const lease = leases.acquire(opening, breaker.probeTimeoutFor(call), (result) =>
      Deferred.doneUnsafe(answered, Effect.succeed(result))
    )
    const proceed = (result: OperationResult["result"] | undefined): AnyEffect => {
      if (result === "busy") this.hold(opening, circuit, call)
      return result === "done" || result === undefined ? inner(call, next) : this.run(call, next, inner)
    }
    return call.after(call.wait(Deferred.await(answered), proceed), (exit) => {
      leases.end(lease, call.attempts > attempts ? this.resultOf(call, exit) : undefined)
      return undefined
    })
  }

  /** Undoes `hold` for half-open circuits, so that their next call asks Redis for a slot again. */
  release(): void {
    for (const [state, { circuit, slots }] of this.held) {
      this.held.delete(state)
      state.probesTaken = Math.max(0, state.probesTaken - slots)
      circuit.announceChange()
    }
  }

  /** Other replicas have all the slots. This makes the local breaker refuse for a while, without asking Redis. */
  private hold(opening: SharedOpening, circuit: Circuit, call: Call): void {
    if (this.decisions.openings.get(opening.key) !== opening) return
    const { state } = circuit
    if (state._tag === "Open" && state.until <= call.now()) circuit.open("Shared", call.context, undefined, holdMillis)
    if (state._tag !== "HalfOpen") return
    const { probes } = this.breaker.settings
    state.probesTaken += probes
    this.held.set(state, { circuit, slots: probes + (this.held.get(state)?.slots ?? 0) })
  }

  private resultOf(call: Call, exit: AnyExit): ProbeResults | undefined {
    const outcome = call.outcomeOf(exit)
    const slowAfter = this.breaker.settings.slowCall?.after ?? Number.POSITIVE_INFINITY
    if (outcome === "ignored") return undefined
    return { calls: 1, failed: Number(outcome !== "success"), slow: Number(call.elapsed > slowAfter) }
  }
}
