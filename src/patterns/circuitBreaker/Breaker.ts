import { CircuitOpen } from "../../Errors.ts"
import {
  type Call,
  type Decision,
  type Guard,
  makeError,
  type Permit,
  type Refusal,
  RefusalCache,
  type Result,
  retryAfterField,
  type Self
} from "../../extend/Pattern.ts"
import { isFailure } from "../../Outcome.ts"
import { Admission, type Admitter } from "./Admission.ts"
import type { Circuit } from "./Circuit.ts"
import { Circuits } from "./Circuits.ts"
import { isTripped, type Mode } from "./machine.ts"
import type { BreakerSettings } from "./options.ts"
import { type BreakerCounts, type BreakerSnapshot, snapshotOf } from "./snapshot.ts"
import * as Trickle from "./trickle.ts"
import type { Time } from "./windows.ts"

export type CallKind = "successful" | "failed" | "ignored"

/** Refuses calls while their circuit is open. */
export class Breaker implements Guard, Admitter {
  readonly self: Self<BreakerSettings>
  settings: BreakerSettings
  readonly counts: BreakerCounts = { successful: 0, failed: 0, ignored: 0, refused: 0 }
  readonly circuits: Circuits
  /** For a histogram of durations, when metrics are on. */
  onCounted: ((kind: CallKind, millis: number) => void) | undefined = undefined
  /** Is told of an operator's order, for a Layer that passes it on to other processes. No key means every key. */
  onOrder: ((mode: Mode, key: string | undefined) => void) | undefined = undefined
  private readonly refusals = new RefusalCache((policy, reason: CircuitOpen["reason"], wait) =>
    makeError(CircuitOpen, { _tag: "CircuitOpen", policy, reason, ...retryAfterField(wait) })
  )

  constructor(self: Self<BreakerSettings>) {
    this.self = self
    this.settings = self.settings
    this.circuits = new Circuits(self)
  }

  get needsElapsed(): boolean {
    return this.settings.slowCall !== undefined || this.onCounted !== undefined
  }

  enter(call: Call): Decision {
    const { circuits } = this
    const key = this.self.isKeyed(call) ? call.key : undefined
    const circuit = circuits.acquire(key, call)
    circuit.closeIfIdle(call)
    const { tenant } = call
    const perTenant = tenant !== undefined && (circuit.state._tag === "Closed" || isTripped(circuit.state))
    const own = perTenant ? circuits.acquireTenant(key, tenant, call) : undefined
    own?.closeIfIdle(call)
    if (own && !circuit.admits(call) && own.hasJustSucceeded(call)) {
      // Whatever the other tenants suffer, this one does not, so only its own circuit judges it.
      circuits.release(circuit)
      return new Admission(this, own, call)
    }
    const nested = this.isInsideProbe(circuit, call) || (own !== undefined && this.isInsideProbe(own, call))
    const refusing = !circuit.admits(call) ? circuit : own?.admits(call) === false ? own : undefined
    if (!nested && refusing === undefined)
      return new Admission(this, circuit, call, own && new Admission(this, own, call))
    if (!nested && refusing && Trickle.letsThrough(refusing, this.settings)) return this.trickle(circuit, own)
    circuits.release(circuit)
    if (own) circuits.release(own)
    return nested ? undefined : this.refusal(refusing as Circuit, call)
  }

  count({ outcome, started, abandoned, elapsed }: Result): void {
    if (outcome === "ignored" && (!started || abandoned)) return
    const kind = outcome === "ignored" ? outcome : isFailure(outcome) ? "failed" : "successful"
    this.counts[kind]++
    this.onCounted?.(kind, elapsed)
  }

  refusal({ state }: Circuit, call: Call): Refusal<CircuitOpen> {
    this.counts.refused++
    const policy = call.policy.name
    if (state._tag === "Open") return this.refusals.get(policy, "Open", Math.max(0, state.until - call.now()))
    return this.refusals.get(policy, state._tag === "ForcedOpen" ? "ForcedOpen" : "HalfOpen")
  }

  /** Puts every key, present and future, in this mode. */
  setMode(mode: Mode, reason: "Manual" | "Shared", time: Time): void {
    this.setEveryMode(mode, reason, time)
    if (reason === "Manual") this.onOrder?.(mode, undefined)
  }

  setKeyMode(key: string | undefined, mode: Mode, reason: "Manual" | "Shared", time: Time): void {
    this.circuits.enter([key], mode, reason, time)
    if (reason === "Manual") this.onOrder?.(mode, key)
  }

  snapshot(now: number): BreakerSnapshot {
    return snapshotOf(this.circuits, this.counts, now)
  }

  forget(key: string): void {
    this.circuits.forget(key)
  }

  tune(now: number): void {
    const before = this.settings
    const { settings } = this.self
    this.settings = settings
    if (settings.initialState !== before.initialState)
      this.setEveryMode(settings.initialState, "Manual", { now: () => now })
    this.circuits.tune(JSON.stringify(settings.openFor.backoff) !== JSON.stringify(before.openFor.backoff))
  }

  close(): void {
    for (const circuit of this.circuits.all()) circuit.announceChange()
  }

  /** Unlike a probe, it holds no slot and its failure changes nothing, so one that hangs cannot put off a recovery. */
  private trickle(...held: ReadonlyArray<Circuit | undefined>): Permit {
    const circuits = held.filter((circuit) => circuit !== undefined)
    return {
      needsElapsed: this.needsElapsed,
      allowsAnother: () => false,
      observe: (result) => {
        if (result.outcome === "success")
          for (const circuit of circuits) Trickle.noteSuccess(circuit, this.settings, result)
      },
      leave: (result) => {
        this.count(result)
        for (const circuit of circuits) this.circuits.release(circuit)
      }
    }
  }

  private setEveryMode(mode: Mode, reason: "Manual" | "Shared", time: Time): void {
    const { circuits } = this
    circuits.mode = mode
    circuits.enter(
      circuits.keys.all().map(({ key }) => key),
      mode,
      reason,
      time
    )
  }

  /** A call that a probe makes, as for a token, is part of that probe. Refusing it would keep the circuit from closing. */
  private isInsideProbe(circuit: Circuit, call: Call): boolean {
    if (circuit.state._tag !== "HalfOpen") return false
    const isProbe = (permit: Permit): permit is Admission => permit instanceof Admission && permit.isProbeOf(circuit)
    return call.enclosingPermit(isProbe) !== undefined
  }
}
