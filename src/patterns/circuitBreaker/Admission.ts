import {
  type Call,
  makeTimer,
  type Permit,
  type Refusal,
  type Result,
  type Timer,
  timerSlack
} from "../../extend/Pattern.ts"
import { isFailure } from "../../Outcome.ts"
import type { Circuit } from "./Circuit.ts"
import type { Circuits } from "./Circuits.ts"
import * as Machine from "./machine.ts"
import type { BreakerSettings } from "./options.ts"
import { isOverQuota } from "./quota.ts"
import * as Trickle from "./trickle.ts"
import { markOf } from "./windows.ts"

/** What an admission needs of its breaker. */
export interface Admitter {
  readonly settings: BreakerSettings
  readonly circuits: Circuits
  readonly needsElapsed: boolean
  count(result: Result): void
  refusal(circuit: Circuit, call: Call): Refusal
}

/** An interrupted attempt shows a hang once it has run this long, and this many times as long as successes do. */
const hangFloorMillis = 1_000
const hangFactor = 4
/** A quota that refuses every call for longer than this counts as an outage. */
const quotaPeriodMillis = 2_000

/** A call that a circuit has let through. Its outcome counts only in the state that admitted it. */
export class Admission implements Permit {
  private readonly breaker: Admitter
  private readonly circuit: Circuit
  private readonly state: Machine.State
  /** For a call that names a tenant: its admission by that tenant's circuit. */
  private readonly ofTenant: Admission | undefined
  private probeTimer: Timer | undefined = undefined
  private observed: Result | undefined = undefined

  constructor(breaker: Admitter, circuit: Circuit, call: Call, ofTenant?: Admission) {
    circuit.admit(call)
    this.breaker = breaker
    this.circuit = circuit
    this.state = circuit.state
    this.ofTenant = ofTenant
  }

  get needsElapsed(): boolean {
    return this.breaker.needsElapsed
  }

  get needsNesting(): boolean {
    return this.isProbe || this.ofTenant !== undefined
  }

  isProbeOf(circuit: Circuit): boolean {
    return (circuit === this.circuit && this.isProbe && this.isCurrent) || this.ofTenant?.isProbeOf(circuit) === true
  }

  /** A probe's time runs from when it reaches the dependency. Our own queues have their own bounds. */
  start(call: Call): void {
    this.ofTenant?.start(call)
    if (!this.isProbe || this.probeTimer) return
    this.probeTimer = makeTimer(() => {
      if (this.isCurrent) this.circuit.open("ProbeTimedOut", call.context, call)
    })
    call.timers.set(this.probeTimer, call.now() + Machine.probeTimeout(this.breaker.settings, call.timeout), call.now())
  }

  /** A probe is one attempt: it is neither retried nor hedged. */
  allowsAnother(call: Call): boolean {
    if (this.ofTenant?.allowsAnother(call) === false) return false
    // Under "retry-outside" this admission is over, and the next attempt will ask for its own.
    return this.observed ? this.circuit.admits(call) : !this.isProbe && Machine.admitsAll(this.circuit.state)
  }

  recheck(call: Call): Refusal | undefined {
    const opened = !this.isCurrent && !Machine.admitsAll(this.circuit.state)
    return opened ? this.breaker.refusal(this.circuit, call) : this.ofTenant?.recheck(call)
  }

  showsHang({ policy }: Call, elapsed: number): boolean {
    if (!policy.timed) return false
    if (elapsed >= policy.settings.deadline / 2) return true
    const { successes } = this.circuit
    return elapsed > hangFloorMillis && successes.size > 0 && elapsed > hangFactor * successes.p95()
  }

  /** The window learns of a result at once: a stream may stay open for days, and a probe must not. */
  observe(result: Result): void {
    const { circuit } = this
    const { settings } = this.breaker
    const { call, outcome, elapsed } = result
    this.ofTenant?.observe(result)
    this.observed = result
    circuit.running--
    if (this.probeTimer) call.timers.cancel(this.probeTimer)
    if (outcome === "success") {
      circuit.overQuotaSince = undefined
      if (call.policy.timed) circuit.successes.add(elapsed)
    }
    if (circuit.subject.tenant !== undefined && outcome !== "ignored") {
      circuit.failedLast = isFailure(outcome)
      if (!circuit.failedLast) circuit.succeededAt = call.now()
    }
    // A probe's success is judged with the other probes'.
    if (outcome === "success" && !(this.isProbe && this.isCurrent)) Trickle.noteSuccess(circuit, settings, result)
    if (!this.isCurrent || this.state._tag === "Disabled") return
    const failed = isFailure(outcome)
    const slow = Machine.isSlow(settings, elapsed)
    if (outcome === "ignored" || ((failed || slow) && this.isExcused(result))) {
      circuit.changeProbes(-1)
      return
    }
    if (failed) circuit.lastFailure = result.reading.source
    else if (!slow) circuit.failingTenants = undefined
    this.state.window.add(markOf(failed, slow), settings.window, call)
    if (!failed || !Trickle.isOverruled(circuit, settings, result)) circuit.judge(result)
  }

  leave(result: Result): void {
    this.breaker.count(result)
    this.ofTenant?.end(result)
    this.end(result)
  }

  private end(result: Result): void {
    if (result !== this.observed && this.observed?.outcome === "success" && isFailure(result.outcome))
      this.amend(result)
    this.breaker.circuits.release(this.circuit)
  }

  /** A stream or a body has failed since its call was recorded as a success. */
  private amend(result: Result): void {
    const { circuit, state } = this
    const { call } = result
    if (this.isExcused(result)) return
    circuit.lastFailure = result.reading.source
    if (this.probeTimer) {
      // A stream that breaks after a long life says nothing of the recovery that it once showed.
      if (call.now() <= this.probeTimer.at + timerSlack) circuit.overturnProbe(state, result)
    } else if (this.isCurrent && state._tag !== "Disabled") {
      state.window.amend(this.breaker.settings.window, call)
      circuit.judge(result)
    }
  }

  private get isProbe(): boolean {
    return this.state._tag === "HalfOpen"
  }

  /** Whether the circuit has made no transition since it admitted the call. */
  private get isCurrent(): boolean {
    return Machine.isSameStay(this.circuit.state, this.state)
  }

  /** Whether a bad result is no sign of an outage for everyone that this circuit admits. */
  private isExcused(result: Result): boolean {
    const { circuit } = this
    const { call } = result
    if (this.state._tag !== "MetricsOnly" && circuit.blamesTenant(call)) return true
    if (this.isProbe || !isOverQuota(result)) return false
    circuit.overQuotaSince ??= call.now()
    return call.now() - circuit.overQuotaSince < quotaPeriodMillis
  }
}
