import type * as Clock from "effect/Clock"
import * as Exit from "effect/Exit"
import type { DeadlineExceeded } from "../../../src/Errors.ts"
import type { PolicyEvent } from "../../../src/Events.ts"
import { Adapter, Extension, Pattern } from "../../../src/extend/index.ts"
import type { Snapshot } from "../../../src/Policy.ts"
import { typeOfError } from "../events/errors.ts"
import { RecentCalls } from "../health/RecentCalls.ts"
import { orUndefined, type Sample, samplesOf } from "../metrics/samples.ts"
import { breakerOf, noteTransition } from "./breakers.ts"
import type { FailedCalls } from "./FailedCalls.ts"
import type { CallKind, PolicyReading, Tally } from "./readings.ts"
import { type CallListener, hasBadStatus, symptomOf, WatchedCall } from "./WatchedCall.ts"

export interface PatternSamples {
  readonly pattern: string
  readonly samples: ReadonlyArray<Sample>
}

/** A pattern of the user's could refuse with any number of tags. */
const maxRefusalTags = 20

/** Counts and times the calls of one policy. An unwatched policy runs none of this. */
export class PolicyWatch implements Pattern.Guard, CallListener {
  readonly policy: Extension.Policy
  /** `"policy"`, or the standalone pattern, such as `"bulkhead"`. */
  readonly type: string
  /** How long each call that was not refused waited for its answer, in milliseconds. */
  readonly durations: Extension.Hub<number> = new Extension.Hub()
  readonly recent: RecentCalls = new RecentCalls()
  /** Calls that have no answer yet, and since when none has had one. */
  waiting = 0
  quietSince = 0
  slowestSuccess = 0
  /** When a caller was last refused by the breaker. */
  lastCircuitOpen: number = Number.NEGATIVE_INFINITY
  private readonly clock: Clock.Clock
  private readonly failedCalls: FailedCalls<Extension.Policy>
  private readonly tally: Tally = {
    successful: 0,
    failed: 0,
    timeout: 0,
    refused: 0,
    ignored: 0,
    rejected: 0,
    lateFailures: 0,
    underWay: 0,
    openings: 0,
    reopenings: 0,
    reloads: 0
  }
  private readonly refusals = new Map(
    ["CircuitOpen", "BulkheadFull", "RateLimited", "Throttled", "DeadlineExceeded"].map((tag) => [tag, 0])
  )
  private lastRefusal: Pattern.AnyExit | undefined = undefined
  private readonly deadlines = new WeakMap<object, DeadlineExceeded>()
  /** With those of a `Fallback.protect` around it. */
  private fallbacks = 0

  constructor(policy: Extension.Policy, clock: Clock.Clock, failedCalls: FailedCalls<Extension.Policy>) {
    this.policy = policy
    this.clock = clock
    this.failedCalls = failedCalls
    this.type = policy.kind === "Configured" ? "policy" : policy.kind.toLowerCase()
  }

  now(): number {
    return Pattern.nowOf(this.clock)
  }

  enter(call: Pattern.Call): Pattern.Permit {
    return new WatchedCall(this, call)
  }

  began(now: number): void {
    this.tally.underWay++
    if (this.waiting++ === 0) this.quietSince = now
  }

  answered(kind: CallKind, result: Pattern.Result, millis: number, now: number): void {
    const { exit } = result
    this.waiting--
    // Under overload, one refusal answers a great many calls in a row.
    if (exit === this.lastRefusal) return
    if (kind === "refused") this.lastRefusal = exit
    if (Exit.isFailure(exit)) this.noteFailure(Pattern.firstError(exit), millis)
    else if (hasBadStatus(result)) this.noteFailure(exit.value, millis)
    if (kind === "refused") return
    this.quietSince = now
    if (kind === "successful" && millis > this.slowestSuccess) this.slowestSuccess = millis
    this.durations.emit(millis)
  }

  /** A body or a stream that its deadline cut short is not the dependency's failure, but it is its caller's. */
  pastDeadline(result: Pattern.Result): Pattern.Result | undefined {
    const error = result.outcome === "success" ? this.deadlines.get(result.call) : undefined
    return error && result.withExit(Exit.fail(error))
  }

  failedLate({ exit }: Pattern.Result, millis: number): void {
    this.tally.lateFailures++
    this.noteFailure(Pattern.firstError(exit), millis)
  }

  ended(kind: CallKind, result: Pattern.Result, now: number): void {
    const symptom = symptomOf(kind, result)
    this.tally.underWay--
    this.tally[kind]++
    if (symptom === "rejected" && kind === "successful") this.tally.rejected++
    if (symptom === "circuitOpen") this.lastCircuitOpen = now
    this.recent.addCalls(now)
    if (symptom) this.recent.addSymptom(now, symptom, result)
  }

  notice(event: PolicyEvent, origin: Pattern.Origin | undefined, time: number): void {
    if (event._tag === "Refused" || (event._tag === "Custom" && Adapter.isLocalRefusal(event.error))) {
      this.countRefusal(event._tag === "Refused" ? event.error._tag : typeOfError(event.error))
    } else if (event._tag === "Transition") {
      noteTransition(this.policy, event, time)
      if (event.to === "Open") this.tally[event.from === "HalfOpen" ? "reopenings" : "openings"]++
    } else if (event._tag === "Expired") {
      // The reader of a body may hear of this before the call has ended.
      this.noteFailure(event.error, undefined)
      if (origin && event.error._tag === "DeadlineExceeded") this.deadlines.set(origin, event.error)
    } else if (event._tag === "FellBack") {
      this.fallbacks++
      this.recent.addSymptom(this.now(), "fellBack")
    } else if (event._tag === "Reloaded") {
      this.tally.reloads++
    }
  }

  read(): PolicyReading {
    const { policy } = this
    const now = this.now()
    const slots = [...policy.slots]
    const breaker = breakerOf(policy)?.settings
    const snapshots = slots.map(([name, { instance }]) => [name, orUndefined(() => instance.snapshot?.(now))])
    return {
      ...(Object.fromEntries(snapshots) as Snapshot),
      name: policy.name,
      attempts: { ...policy.counts },
      fallbacks: this.fallbacks,
      type: this.type,
      timed: policy.timed,
      tally: { ...this.tally },
      refusals: Object.fromEntries(this.refusals),
      shared: Object.fromEntries(
        slots.flatMap(([name, slot]) => (slot.policy === policy ? [] : [[name, slot.policy.name]]))
      ),
      thresholds: {
        failureRate: breaker?.window.consecutive === undefined ? breaker?.failureRate : 1,
        slowCallRate: breaker?.slowCall?.rate,
        slowCallMillis: breaker?.slowCall?.after,
        timeoutMillis: Number.isFinite(policy.settings.timeout) ? policy.settings.timeout : undefined
      }
    }
  }

  /** What each of its patterns declares, whoever wrote it. */
  patternSamples(reading: PolicyReading): Array<PatternSamples> {
    return Array.from(this.policy.slots, ([pattern, { definition, settings }]) => ({
      pattern,
      samples: samplesOf(definition.metrics ?? [], reading[pattern], settings)
    }))
  }

  private noteFailure(failure: unknown, millis: number | undefined): void {
    this.failedCalls.note(failure, { policy: this.policy, millis })
  }

  private countRefusal(tag: string): void {
    const counted = this.refusals.has(tag) || this.refusals.size < maxRefusalTags ? tag : "Other"
    this.refusals.set(counted, (this.refusals.get(counted) ?? 0) + 1)
  }
}
