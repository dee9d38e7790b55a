import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Latch from "effect/Latch"
import * as MutableRef from "effect/MutableRef"
import * as Ref from "effect/Ref"
import { type Call, KeyedState, nowOf, type Origin, type Result, type Self } from "../../extend/Pattern.ts"
import { Latencies } from "../../internal/collections/Latencies.ts"
import type { Transition, TransitionReason } from "./events.ts"
import * as Machine from "./machine.ts"
import { type NextWait, openWaits } from "./openWaits.ts"
import type { BreakerSettings } from "./options.ts"
import { fits, makeWindow } from "./windows.ts"

/** What the circuits of one table have in common. */
export interface CircuitGroup {
  readonly self: Self<BreakerSettings>
  /** The state that a new circuit starts in. */
  readonly mode: Machine.Mode
}

/** Whose calls a circuit judges. */
export interface Subject {
  readonly key: string | undefined
  readonly tenant?: string
}

/** How probes closed a circuit, kept in case their streams or bodies then fail. */
interface Recovery {
  readonly probing: Machine.State
  readonly nextWait: NextWait | undefined
}

/** An open breaker that nobody has probed for this long guards a key that is no longer called. */
const abandonedAfterMillis = 600_000
/** How long a success exempts a tenant from the open breaker. In a real outage, each such tenant costs a failed call. */
const recentSuccessMillis = 10_000
/** When this many tenants fail with no success between them, the fault is the dependency's and not their own. */
const tenantsInOutage = 5

/** The breaker of one key or tenant: the state machine in a `Ref`, and the transitions between its states. */
export class Circuit extends KeyedState {
  readonly subject: Subject
  /** How long recent successes took, to tell a hung dependency from an impatient caller. */
  readonly successes: Latencies = new Latencies(40)
  /** Calls that it has admitted and that have no result yet. */
  running = 0
  /** When a quota began to refuse every call, if it has. */
  overQuotaSince: number | undefined = undefined
  /** The tenants whose calls have gone badly since any call last went well. */
  failingTenants: Set<string> | undefined = undefined
  /** What the latest failure in the window was read from. */
  lastFailure: string | undefined = undefined
  /** When a call last succeeded, where a tenant or a trickle needs it. */
  succeededAt = Number.NaN
  /** Of a tenant's circuit: whether its latest call failed. */
  failedLast = false
  /** The fraction of a call that a trickle is due to let through. */
  trickled = 0
  private closedAt = Number.NaN
  /** When a call last found it tripped. */
  private calledAt = 0
  private readonly group: CircuitGroup
  private readonly ref: Ref.Ref<Machine.State>
  private nextWait: NextWait | undefined = undefined
  /** Lasts until the next transition. */
  private recovery: Recovery | undefined = undefined
  private changed: Latch.Latch | undefined = undefined

  constructor(group: CircuitGroup, key: string | undefined, subject: Subject = { key }) {
    super(key)
    this.group = group
    this.subject = subject
    this.ref = Ref.makeUnsafe(Machine.enter(group.mode, group.self.settings))
  }

  get state(): Machine.State {
    return Ref.getUnsafe(this.ref)
  }

  keepUntil(): number {
    const { state } = this
    if (state._tag === "Open") return state.until + abandonedAfterMillis
    if (state._tag === "HalfOpen") return this.lastUsed + abandonedAfterMillis
    return state._tag === this.group.mode || state._tag === "Closed" ? 0 : Number.POSITIVE_INFINITY
  }

  admits(time: { now(): number }): boolean {
    return Machine.admitsAll(this.state) || Machine.admitsAt(this.state, this.group.self.settings, time.now())
  }

  hasJustSucceeded(call: Call): boolean {
    return this.state._tag === "Closed" && !this.failedLast && call.now() - this.succeededAt < recentSuccessMillis
  }

  /** Notes a call that went badly, and says whether the fault is taken for its tenant's own. Asking twice is safe. */
  blamesTenant({ tenant }: Call): boolean {
    if (tenant === undefined || this.subject.tenant !== undefined) return false
    this.failingTenants ??= new Set()
    if (this.failingTenants.size < tenantsInOutage) this.failingTenants.add(tenant)
    return this.failingTenants.size < tenantsInOutage
  }

  /** For a call that it `admits`. Unless it is closed, the call takes a probe slot. */
  admit(call: Call): void {
    this.running++
    if (this.state._tag === "Open") this.moveTo(Machine.halfOpen(), "WaitOver", call)
    this.changeProbes(1)
  }

  /** For each call that arrives. Closes it if its failures are from before a lull, and so no reason to refuse a burst. */
  closeIfIdle(call: Call): void {
    const { state } = this
    if (!Machine.isTripped(state)) return
    const idleFor = call.now() - (state._tag === "Open" ? Math.max(state.until, this.calledAt) : this.calledAt)
    // The calls of a tenant that is blamed for its own failures can never reach a verdict.
    if (call.tenant === undefined || !this.failingTenants?.has(call.tenant)) this.calledAt = call.now()
    if (idleFor > this.group.self.settings.forgetAfter) this.enter("Closed", "Idle", call)
  }

  changeProbes(by: number): void {
    const { state } = this
    if (state._tag === "HalfOpen") this.set({ ...state, probesTaken: state.probesTaken + by })
  }

  /** Acts on what the window holds, now that this result is in it. */
  judge(result: Result): void {
    const reason = Machine.verdict(this.state, this.group.self.settings)
    if (reason === "ProbesPassed") {
      this.closedAt = result.call.now()
      const recovery = { probing: this.state, nextWait: this.nextWait }
      this.enter("Closed", reason, result)
      this.recovery = recovery
    } else if (reason !== undefined && !this.isPremature(result.call)) this.trip(reason, result)
  }

  /** A probe that passed has failed after all. If the probes would not then have closed it, the outage goes on. */
  overturnProbe(probing: Machine.State, result: Result): void {
    const { recovery } = this
    if (!Machine.isSameStay(recovery?.probing ?? this.state, probing)) return
    probing.window.failed++
    const reason = Machine.verdict(probing, this.group.self.settings)
    if (reason === undefined || reason === "ProbesPassed") return
    if (recovery) this.nextWait = recovery.nextWait
    this.trip(reason, result)
  }

  /** Opens for `millis`, or for the schedule's next wait. `context` lends its clock and its random numbers. */
  open(
    reason: TransitionReason,
    context: Context.Context<never>,
    origin?: Origin,
    millis?: number,
    source?: string
  ): void {
    const clock = Context.get(context, Clock.Clock)
    this.nextWait ??= openWaits(this.group.self.settings.openFor.schedule)
    const wait = millis ?? this.nextWait(context, clock.currentTimeMillisUnsafe())
    const details = { openFor: Duration.millis(wait), ...(source === undefined ? {} : { source }) }
    // Otherwise the outage's tenants would count against everyone at each failed probe of a single one.
    this.failingTenants = undefined
    this.moveTo({ _tag: "Open", window: this.state.window, until: nowOf(clock) + wait }, reason, origin, details)
  }

  enter(mode: Machine.Mode, reason: TransitionReason, origin?: Origin): void {
    this.nextWait = undefined
    this.moveTo(Machine.enter(mode, this.group.self.settings), reason, origin)
  }

  /** The state is kept. So is the window, unless its kind changes, and the series of waits, unless `newWaits`. */
  tune(newWaits: boolean): void {
    const { state } = this
    const { window, probes } = this.group.self.settings
    const recording = state._tag === "Closed" || state._tag === "MetricsOnly"
    if (recording && !fits(state.window, window)) this.set({ ...state, window: makeWindow(window) })
    // With fewer probes than have been recorded, a half-open breaker would admit none and never decide.
    if (state._tag === "HalfOpen") this.set({ ...state, probesTaken: Math.min(state.probesTaken, probes - 1) })
    if (newWaits) {
      this.nextWait = undefined
      this.recovery &&= { ...this.recovery, nextWait: undefined }
    }
  }

  /** Opens at the next change of state. */
  nextChange(): Latch.Latch {
    this.changed ??= Latch.makeUnsafe()
    return this.changed
  }

  announceChange(): void {
    const changed = this.changed
    this.changed = undefined
    changed?.openUnsafe()
  }

  /** Failures often come back sooner than answers, so just after closing a policy's window can hold nothing else. */
  private isPremature(call: Call): boolean {
    const awaitingAnswers =
      this.state._tag === "Closed" && call.policy.timed && this.running > 0 && this.successes.size > 0
    return awaitingAnswers && call.now() - this.closedAt < 2 * this.successes.p95()
  }

  private trip(reason: TransitionReason, result: Result): void {
    this.open(reason, result.context, result, undefined, reason === "SlowCallRate" ? undefined : this.lastFailure)
  }

  private set(state: Machine.State): void {
    MutableRef.set(this.ref.ref, state)
    this.announceChange()
  }

  private moveTo(state: Machine.State, reason: TransitionReason, origin?: Origin, details?: Partial<Transition>): void {
    const from = this.state._tag
    const to = state._tag
    const { policy } = this.group.self
    this.recovery = undefined
    this.set(state)
    if (from === to) return
    const event = { _tag: "Transition", policy: policy.name, ...this.subject, from, to, reason } as const
    policy.emit<Transition>({ ...event, openFor: undefined, ...details }, origin)
  }
}
