import type { Outcome } from "../../Outcome.ts"
import type { Call } from "../engine/Call.ts"
import type { ReadyRefusal } from "../raise.ts"
import { makeTimer, type Timer, timerSlack } from "../time/Timers.ts"
import type { Breaker } from "./Breaker.ts"
import type { Circuit } from "./Circuit.ts"
import * as Machine from "./machine.ts"
import { markOf } from "./windows.ts"

const hangFloorMillis = 1_000
const hangFactor = 4
const quotaPeriodMillis = 2_000

/** A call's standing with the breaker that let it through. Its outcome counts only in the state that admitted it. */
export class Admission {
  private readonly breaker: Breaker
  readonly circuit: Circuit
  private state: Machine.State
  private lease: Timer | undefined = undefined
  private settled = false
  private amendable = false

  constructor(breaker: Breaker, circuit: Circuit) {
    this.breaker = breaker
    this.circuit = circuit
    this.state = circuit.state
    circuit.running++
  }

  /** A probe's time runs from when it reaches the dependency. Our own queues have their own bounds. */
  startLease(call: Call): void {
    if (!this.isProbe || this.settled) return
    const { breaker, circuit } = this
    this.lease = makeTimer(() => {
      if (circuit.state === this.state) circuit.open("ProbeTimedOut", call.context, call)
    })
    call.timers.set(this.lease, call.now() + breaker.probeTimeoutFor(call), call.now())
  }

  /** A probe is one attempt: it is neither retried nor hedged. */
  get isProbe(): boolean {
    return this.state._tag === "HalfOpen"
  }

  /** Whether a retry or a hedge may follow. */
  allowsAnother(call: Call): boolean {
    // Under "retry-outside" this admission is over, and the next attempt will ask for its own.
    if (this.settled) return Machine.admitsAt(this.circuit.state, this.breaker.settings, call.now())
    return !this.isProbe && Machine.admitsAll(this.circuit.state)
  }

  /** After a wait: the refusal, if the breaker has opened meanwhile. */
  recheck(call: Call): ReadyRefusal | undefined {
    const { state } = this.circuit
    return state === this.state || Machine.admitsAll(state) ? undefined : this.breaker.refusal(this.circuit, call)
  }

  /** Whether an interrupted attempt ran so long that the dependency, not the caller's patience, is at fault. */
  showsHang({ host, elapsed }: Call): boolean {
    if (!host.timed) return false
    if (elapsed >= host.settings.deadline / 2) return true
    const { successes } = this.circuit
    return elapsed > hangFloorMillis && successes.size > 0 && elapsed > hangFactor * successes.p95()
  }

  settle(call: Call, outcome: Outcome): void {
    const { breaker, circuit, state } = this
    this.settled = true
    circuit.running--
    if (this.lease) call.timers.cancel(this.lease)
    if (outcome === "success") {
      this.amendable = true
      circuit.overQuotaSince = undefined
      breaker.count("successful", call)
      if (call.host.timed) circuit.successes.add(call.elapsed)
    } else if (outcome !== "ignored") breaker.count("failed", call)
    else if (call.attempts > 0 && !call.abandoned) breaker.count("ignored", call)

    if (circuit.state !== state || state._tag === "Disabled") return
    if (outcome !== "ignored" && !this.leftToThrottle(call)) {
      const { slowCall, window } = breaker.settings
      const slow = slowCall !== undefined && call.elapsed > slowCall.after
      state.window.add(markOf(outcome !== "success", slow), window, call)
      circuit.judge(call)
    } else if (state._tag === "HalfOpen") {
      state.probesTaken--
      circuit.announceChange()
    }
  }

  /** A quota refuses every call until its next period, and that is no outage. */
  private leftToThrottle(call: Call): boolean {
    if (!call.overQuota || this.isProbe) return false
    this.circuit.overQuotaSince ??= call.now()
    return call.now() - this.circuit.overQuotaSince < quotaPeriodMillis
  }

  /** Turns its success into a failure, once. */
  amend(call: Call): void {
    if (!this.amendable) return
    this.amendable = false
    const { breaker, circuit, state } = this
    breaker.count("failed", call)
    if (this.isProbe) {
      // A stream that breaks after a long life says nothing of the recovery that it once showed.
      if (call.now() - call.startedAt <= breaker.probeTimeoutFor(call) + timerSlack) circuit.overturnProbe(state, call)
    } else if (circuit.state === state && state._tag !== "Disabled") {
      state.window.amend(breaker.settings.window, call)
      circuit.judge(call)
    }
  }
}
