import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Breaker } from "../../../src/internal/breaker/Breaker.ts"
import type { Circuit } from "../../../src/internal/breaker/Circuit.ts"
import { admitsAll, admitsAt, type State } from "../../../src/internal/breaker/machine.ts"
import type { AnyExit, Call } from "../../../src/internal/engine/Call.ts"
import type { AnyEffect, Run, Stage } from "../../../src/internal/engine/Stage.ts"
import type { Link } from "../link/Link.ts"
import type { Leases } from "./Leases.ts"
import type { Answer, Tally } from "./script.ts"
import type { Outage, Verdicts } from "./Verdicts.ts"

type HalfOpen = Extract<State, { _tag: "HalfOpen" }>

/** How long an open circuit that got no slot leaves it before it asks again. */
const holdMillis = 250

/**
 * Rations probes after the fleet has opened: `probes` slots for everyone, leased to whichever replicas have calls.
 * Every other call goes straight to the local breaker.
 */
export class Probes {
  private readonly breaker: Breaker
  private readonly link: Link
  private readonly verdicts: Verdicts
  private readonly leases: Leases
  /** Half-open circuits whose free slots have been marked as taken, and how many. */
  private readonly held = new Map<HalfOpen, { readonly circuit: Circuit; readonly slots: number }>()

  constructor(breaker: Breaker, link: Link, verdicts: Verdicts, leases: Leases) {
    this.breaker = breaker
    this.link = link
    this.verdicts = verdicts
    this.leases = leases
  }

  run(call: Call, next: Run, inner: Stage): AnyEffect {
    const { breaker, verdicts, leases } = this
    const outage = verdicts.outages.size > 0 ? verdicts.outages.get(breaker.keyOf(call)) : undefined
    const circuit = outage && this.link.up ? verdicts.circuitOf(outage.key) : undefined
    if (!outage || !circuit || admitsAll(circuit.state) || !admitsAt(circuit.state, breaker.settings, call.now())) {
      return inner(call, next)
    }
    if (outage.asking >= breaker.settings.probes) return call.refuse(breaker.refusal(circuit, call))

    const attempts = call.attempts
    const answered = Deferred.makeUnsafe<Answer["result"] | undefined>()
    const lease = leases.ask(outage, breaker.probeTimeoutFor(call), (result) =>
      Deferred.doneUnsafe(answered, Effect.succeed(result))
    )
    const proceed = (result: Answer["result"] | undefined): AnyEffect => {
      if (result === "busy") this.hold(outage, circuit, call)
      return result === "done" || result === undefined ? inner(call, next) : this.run(call, next, inner)
    }
    return call.after(call.wait(Deferred.await(answered), proceed), (exit) => {
      leases.end(lease, call.attempts > attempts ? this.tallyOf(call, exit) : undefined)
      return undefined
    })
  }

  /** Lets the half-open circuits that `hold` stopped ask again, whatever has become of their verdict. */
  release(): void {
    for (const [state, { circuit, slots }] of this.held) {
      this.held.delete(state)
      state.probesTaken = Math.max(0, state.probesTaken - slots)
      circuit.announceChange()
    }
  }

  /** The slots are in use elsewhere, so the local breaker refuses for a while, by its own means. */
  private hold(outage: Outage, circuit: Circuit, call: Call): void {
    if (this.verdicts.outages.get(outage.key) !== outage) return
    const { state } = circuit
    if (state._tag === "Open" && state.until <= call.now()) circuit.open("Shared", call.context, undefined, holdMillis)
    if (state._tag !== "HalfOpen") return
    const { probes } = this.breaker.settings
    state.probesTaken += probes
    this.held.set(state, { circuit, slots: probes + (this.held.get(state)?.slots ?? 0) })
  }

  private tallyOf(call: Call, exit: AnyExit): Tally | undefined {
    const outcome = call.outcomeOf(exit)
    const slowAfter = this.breaker.settings.slowCall?.after ?? Number.POSITIVE_INFINITY
    if (outcome === "ignored") return undefined
    return { calls: 1, failed: Number(outcome !== "success"), slow: Number(call.elapsed > slowAfter) }
  }
}
