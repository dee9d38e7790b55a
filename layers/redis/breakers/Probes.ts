import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Breaker } from "../../../src/internal/breaker/Breaker.ts"
import { admitsAll, admitsAt, type State } from "../../../src/internal/breaker/machine.ts"
import type { AnyExit, Call } from "../../../src/internal/engine/Call.ts"
import type { AnyEffect, Run, Stage } from "../../../src/internal/engine/Stage.ts"
import type { Board } from "./Board.ts"
import type { Answer, Tally } from "./script.ts"
import { type Outage, storable, type Verdicts } from "./Verdicts.ts"

/** How long a replica that got no slot leaves it before it asks again. */
const holdMillis = 250

/**
 * Rations probes after the fleet has opened: `probes` slots for everyone, leased from Redis to whichever replicas have
 * calls. Every other call goes straight to the local breaker.
 */
export class Probes {
  private readonly breaker: Breaker
  private readonly board: Board
  private readonly verdicts: Verdicts
  private readonly replica: string
  private readonly held = new WeakSet<State>()
  private asked = 0

  constructor(breaker: Breaker, board: Board, verdicts: Verdicts, replica: string) {
    this.breaker = breaker
    this.board = board
    this.verdicts = verdicts
    this.replica = replica
  }

  run(call: Call, next: Run, inner: Stage): AnyEffect {
    const { breaker, verdicts } = this
    const outage = verdicts.outages.size > 0 ? verdicts.outages.get(breaker.keyOf(call)) : undefined
    const circuit = outage && this.board.link.up ? verdicts.circuitOf(outage.key) : undefined
    if (!outage || !circuit || admitsAll(circuit.state) || !admitsAt(circuit.state, breaker.settings, call.now())) {
      return inner(call, next)
    }
    if (outage.asking >= breaker.settings.probes) return call.refuse(breaker.rejection(circuit, call))

    const token = `${this.replica}/${this.asked++}`
    const answered = Deferred.makeUnsafe<Answer["result"] | undefined>()
    const attempts = call.attempts
    let holding = false
    let ended = false
    this.askForSlot(outage, token, (result) => {
      holding = result === "done"
      if (holding) outage.probing++
      if (holding && ended) this.report(outage, token, undefined)
      Deferred.doneUnsafe(answered, Effect.succeed(result))
    })
    const proceed = (result: Answer["result"] | undefined): AnyEffect => {
      if (result === "busy") this.hold(outage, call)
      return result === "done" || result === undefined ? inner(call, next) : this.run(call, next, inner)
    }
    return Effect.onExitPrimitive(Effect.flatMap(call.wait(Deferred.await(answered)), proceed), (exit) => {
      ended = true
      if (holding) this.report(outage, token, call.attempts > attempts ? this.tallyOf(call, exit) : undefined)
      return undefined
    })
  }

  /** Lets the half-open circuits that `hold` stopped ask again. */
  release(): void {
    for (const { key, probing } of this.verdicts.outages.values()) {
      const circuit = this.verdicts.circuitOf(key)
      if (circuit?.state._tag !== "HalfOpen" || !this.held.delete(circuit.state)) continue
      circuit.state.probesTaken = Math.min(circuit.state.window.calls + probing, this.breaker.settings.probes - 1)
      circuit.announceChange()
    }
  }

  private askForSlot(outage: Outage, token: string, onResult: (result: Answer["result"] | undefined) => void): void {
    const { probes: slots, probeTimeout } = this.breaker.settings
    outage.asking++
    const { key, verdict } = outage
    this.board.post(key, { op: "probe", id: verdict.id, token, lease: storable(probeTimeout), slots }, (answer) => {
      outage.asking--
      if (answer?.result === "stale") this.verdicts.drop(outage)
      // Whoever reported the last probe may have died before it could say what they came to.
      if (answer?.result === "busy" && answer.tally) this.verdicts.judge(outage, answer.tally)
      onResult(answer?.result)
    })
  }

  /** The slots are in use elsewhere, so the local breaker refuses for a while, by its own means. */
  private hold(outage: Outage, call: Call): void {
    const circuit = this.verdicts.circuitOf(outage.key)
    if (circuit === undefined || this.verdicts.outages.get(outage.key) !== outage) return
    const { state } = circuit
    if (state._tag === "Open" && state.until <= call.now()) circuit.open("Shared", call.fiber, undefined, holdMillis)
    if (state._tag !== "HalfOpen") return
    state.probesTaken = this.breaker.settings.probes
    this.held.add(state)
  }

  private tallyOf(call: Call, exit: AnyExit): Tally | undefined {
    const outcome = call.outcomeOf(exit)
    const slowAfter = this.breaker.settings.slowCall?.after ?? Number.POSITIVE_INFINITY
    if (outcome === "ignored") return undefined
    return { calls: 1, failed: Number(outcome !== "success"), slow: Number(call.elapsed > slowAfter) }
  }

  private report(outage: Outage, token: string, tally: Tally | undefined): void {
    outage.probing--
    this.board.post(outage.key, { op: "report", id: outage.verdict.id, token, tally }, (answer) => {
      if (answer?.tally) this.verdicts.judge(outage, answer.tally)
    })
  }
}
