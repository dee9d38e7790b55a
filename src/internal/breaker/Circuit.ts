import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Latch from "effect/Latch"
import * as MutableRef from "effect/MutableRef"
import * as Ref from "effect/Ref"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { TransitionReason } from "../../Events.ts"
import { KeyedState } from "../collections/KeyTable.ts"
import { Latencies } from "../collections/Latencies.ts"
import type { Call, Host } from "../engine/Call.ts"
import type { BreakerSettings } from "../options/settings.ts"
import * as Machine from "./machine.ts"
import { type NextWait, openWaits } from "./openWaits.ts"

/** What the circuits of one breaker have in common. */
interface CircuitHome {
  readonly owner: Host
  readonly settings: BreakerSettings
  readonly mode: Machine.Mode
}

/** How probes closed a circuit, kept in case their streams or bodies then fail. */
interface Recovery {
  readonly probing: Machine.State
  readonly nextWait: NextWait | undefined
}

/** An open breaker that nobody has probed for this long guards a key that is no longer called. */
const abandonedAfterMillis = 600_000

/** The breaker of one key: the state machine in a `Ref`, and the transitions between its states. */
export class Circuit extends KeyedState {
  /** How long recent successes took, to tell a hung dependency from an impatient caller. */
  readonly successes: Latencies = new Latencies(40)
  /** Calls that it has admitted and that have not ended. */
  running = 0
  /** When a quota began to refuse every call, if it has. */
  overQuotaSince: number | undefined = undefined
  private closedAt = Number.NaN
  private readonly home: CircuitHome
  private readonly ref: Ref.Ref<Machine.State>
  private nextWait: NextWait | undefined = undefined
  /** Lasts until the next transition. */
  private recovery: Recovery | undefined = undefined
  private changed: Latch.Latch | undefined = undefined

  constructor(home: CircuitHome, key: string | undefined) {
    super(key)
    this.home = home
    this.ref = Ref.makeUnsafe(Machine.enter(home.mode, home.settings))
  }

  get state(): Machine.State {
    return Ref.getUnsafe(this.ref)
  }

  keepUntil(): number {
    const { state } = this
    if (state._tag === "Open") return state.until + abandonedAfterMillis
    if (state._tag === "HalfOpen") return this.lastUsed + abandonedAfterMillis
    return state._tag === this.home.mode || state._tag === "Closed" ? 0 : Number.POSITIVE_INFINITY
  }

  /** Returns whether the call may go. In `HalfOpen`, a call that may go has taken a probe slot. */
  tryAdmit(call: Call): boolean {
    if (Machine.admitsAll(this.state)) return true
    if (!Machine.admitsAt(this.state, this.home.settings, call.now())) return false
    if (this.state._tag === "Open") this.moveTo(Machine.halfOpen(), "WaitOver", call)
    if (this.state._tag === "HalfOpen") this.state.probesTaken++
    return true
  }

  /** Acts on what the window now holds. */
  judge(call: Call): void {
    const reason = Machine.verdict(this.state, this.home.settings)
    if (reason === "ProbesPassed") {
      this.closedAt = call.now()
      const recovery = { probing: this.state, nextWait: this.nextWait }
      this.enter("Closed", reason, call)
      this.recovery = recovery
    } else if (reason !== undefined && !this.isPremature(call)) this.open(reason, call.context, call)
  }

  /** A probe that passed has failed after all. If the probes would not then have closed it, the outage goes on. */
  overturnProbe(probing: Machine.State, call: Call): void {
    const { recovery } = this
    if (this.state !== probing && recovery?.probing !== probing) return
    probing.window.failed++
    const reason = Machine.verdict(probing, this.home.settings)
    if (reason === undefined || reason === "ProbesPassed") return
    if (recovery) this.nextWait = recovery.nextWait
    this.open(reason, call.context, call)
  }

  /** Failures often come back sooner than answers, so just after closing a policy's window can hold nothing else. */
  private isPremature(call: Call): boolean {
    const awaitingAnswers =
      this.state._tag === "Closed" && call.host.timed && this.running > 0 && this.successes.size > 0
    return awaitingAnswers && call.now() - this.closedAt < 2 * this.successes.p95()
  }

  /** Opens for `millis`, or for the schedule's next wait. `context` lends its clock and its chance. */
  open(reason: TransitionReason, context: Context.Context<never>, call?: Call, millis?: number): void {
    const clock = Context.get(context, Clock.Clock)
    this.nextWait ??= openWaits(this.home.settings.openFor.schedule)
    const wait = millis ?? this.nextWait(context, clock.currentTimeMillisUnsafe())
    this.moveTo({ _tag: "Open", window: this.state.window, until: nowOf(clock) + wait }, reason, call, wait)
  }

  enter(mode: Machine.Mode, reason: TransitionReason, call?: Call): void {
    this.nextWait = undefined
    this.moveTo(Machine.enter(mode, this.home.settings), reason, call)
  }

  /** The next opening starts a new schedule. */
  forgetWaits(): void {
    this.nextWait = undefined
    this.recovery &&= { ...this.recovery, nextWait: undefined }
  }

  /** Opens at the next change that could let a call through. */
  nextChange(): Latch.Latch {
    this.changed ??= Latch.makeUnsafe()
    return this.changed
  }

  announceChange(): void {
    const changed = this.changed
    this.changed = undefined
    changed?.openUnsafe()
  }

  private moveTo(state: Machine.State, reason: TransitionReason, call?: Call, wait?: number): void {
    const from = this.state._tag
    this.recovery = undefined
    MutableRef.set(this.ref.ref, state)
    const { name: policy, events } = this.home.owner
    const openFor = wait === undefined ? undefined : Duration.millis(wait)
    if (from !== state._tag) {
      events.emit({ _tag: "Transition", policy, key: this.key, from, to: state._tag, reason, openFor }, call)
    }
    this.announceChange()
  }
}
