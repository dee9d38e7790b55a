import { CircuitOpen } from "../../Errors.ts"
import { KeyTable } from "../collections/KeyTable.ts"
import type { Call, Host } from "../engine/Call.ts"
import { Pattern } from "../engine/Pattern.ts"
import type { AnyEffect, Run } from "../engine/Stage.ts"
import type { BreakerSettings } from "../options/settings.ts"
import { makeError, type ReadyRefusal, RefusalCache, retryAfterField } from "../raise.ts"
import { Admission } from "./Admission.ts"
import { Circuit } from "./Circuit.ts"
import type { Mode } from "./machine.ts"
import { fits, makeWindow, type Time } from "./windows.ts"

export type CallKind = "successful" | "failed" | "ignored"

export interface BreakerCounts {
  successful: number
  failed: number
  ignored: number
  refused: number
}

/** The breaker stage, over one circuit per key. */
export class Breaker extends Pattern {
  settings: BreakerSettings
  /** What an operator last chose for every key. New keys start in it. */
  mode: Mode
  readonly counts: BreakerCounts = { successful: 0, failed: 0, ignored: 0, refused: 0 }
  readonly circuits: KeyTable<Circuit>
  /** For a histogram of durations, when metrics are on. */
  onCounted: ((kind: CallKind, millis: number) => void) | undefined = undefined
  /** Is told of an operator's order, for a Layer that passes it on to other processes. No key means every key. */
  onOrder: ((mode: Mode, key: string | undefined) => void) | undefined = undefined
  /** Shared by the keys that find the table full of open or busy breakers. */
  private overflow: Circuit | undefined = undefined
  private readonly refusals = new RefusalCache((policy, reason: CircuitOpen["reason"], wait) =>
    makeError(CircuitOpen, { _tag: "CircuitOpen", policy, reason, ...retryAfterField(wait) })
  )

  constructor(owner: Host, settings: BreakerSettings) {
    super(owner)
    this.settings = settings
    this.mode = settings.initialState
    this.circuits = new KeyTable(owner.settings.maxKeys, (key) => new Circuit(this, key))
  }

  protected run(call: Call, next: Run): AnyEffect {
    const circuit = this.acquire(this.keyOf(call), call)
    if (!circuit.tryAdmit(call)) {
      this.circuits.release(circuit)
      return call.refuse(this.refusal(circuit, call))
    }
    const admission = new Admission(this, circuit)
    call.admission = admission
    call.outcome = "ignored"
    if (this.settings.slowCall !== undefined || this.onCounted !== undefined) call.measured = true
    return call.after(next(call), (exit) => {
      admission.settle(call, call.outcomeOf(exit))
      this.circuits.release(circuit)
      return undefined
    })
  }

  /** How long this call may run as a probe. */
  probeTimeoutFor({ timeout }: Call): number {
    const { probeTimeout, probeFollowsTimeout } = this.settings
    return probeFollowsTimeout && Number.isFinite(timeout) ? Math.max(probeTimeout, timeout) : probeTimeout
  }

  count(kind: CallKind, call: Call): void {
    this.counts[kind]++
    this.onCounted?.(kind, call.elapsed)
  }

  /** The circuit stays until `circuits.release`. */
  acquire(key: string | undefined, time: Time): Circuit {
    const own = this.circuits.acquire(key, time)
    if (own !== undefined) return own
    this.overflow ??= new Circuit(this, undefined)
    return this.overflow
  }

  /** Looks without creating. A key that has no circuit would start in `mode`. */
  peek(key: string | undefined, now: number): Circuit | undefined {
    return this.circuits.peek(key) ?? (this.circuits.hasRoom(now) ? undefined : this.overflow)
  }

  all(): Array<Circuit> {
    return this.overflow ? [...this.circuits.all(), this.overflow] : this.circuits.all()
  }

  refusal({ state }: Circuit, call: Call): ReadyRefusal<CircuitOpen> {
    this.counts.refused++
    const policy = call.host.name
    if (state._tag === "Open") return this.refusals.get(policy, "Open", Math.max(0, state.until - call.now()))
    return this.refusals.get(policy, state._tag === "ForcedOpen" ? "ForcedOpen" : "HalfOpen")
  }

  /** Puts every key, present and future, in this mode. */
  enter(mode: Mode, reason: "Manual" | "Shared", time: Time): void {
    this.enterAll(mode, reason, time)
    if (reason === "Manual") this.onOrder?.(mode, undefined)
  }

  enterKey(key: string | undefined, mode: Mode, reason: "Manual" | "Shared", time: Time): void {
    this.enterOne(key, mode, reason, time)
    if (reason === "Manual") this.onOrder?.(mode, key)
  }

  private enterAll(mode: Mode, reason: "Manual" | "Shared", time: Time): void {
    this.mode = mode
    for (const { key } of this.circuits.all()) this.enterOne(key, mode, reason, time)
    this.overflow?.enter(mode, reason)
  }

  /** An order for one key must reach that key and no other, so it gets a circuit even past `maxKeys`. */
  private enterOne(key: string | undefined, mode: Mode, reason: "Manual" | "Shared", time: Time): void {
    const circuit = this.circuits.acquire(key, time, true) as Circuit
    circuit.enter(mode, reason)
    this.circuits.release(circuit)
  }

  /** States are kept. A window is too, unless its kind changes. */
  tune(settings: BreakerSettings, time: Time): void {
    const before = this.settings
    this.settings = settings
    this.circuits.maxKeys = this.owner.settings.maxKeys
    if (settings.initialState !== before.initialState) this.enterAll(settings.initialState, "Manual", time)
    const sameWaits = JSON.stringify(settings.openFor.backoff) === JSON.stringify(before.openFor.backoff)
    for (const circuit of this.all()) {
      const { state } = circuit
      const recording = state._tag === "Closed" || state._tag === "MetricsOnly"
      if (recording && !fits(state.window, settings.window)) state.window = makeWindow(settings.window)
      if (!sameWaits) circuit.forgetWaits()
      // With fewer probes than have been recorded, a half-open breaker would admit none and never decide.
      if (state._tag === "HalfOpen") state.probesTaken = Math.min(state.probesTaken, settings.probes - 1)
      circuit.announceChange()
    }
  }
}
