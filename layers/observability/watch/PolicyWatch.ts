import * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { nowOf } from "../../../schedules/internal/time.ts"
import { DeadlineExceeded, TimedOut } from "../../../src/Errors.ts"
import type { PolicyEvent } from "../../../src/Events.ts"
import type { AnyExit, Call } from "../../../src/engine/Call.ts"
import type { Engine } from "../../../src/engine/Engine.ts"
import { onLateFailure } from "../../../src/engine/lateFailures.ts"
import type { Stage } from "../../../src/engine/Stage.ts"
import { snapshotOf } from "../../../src/engine/snapshot.ts"
import { carriedError, firstError } from "../../../src/internal/errors.ts"
import { Hub } from "../../../src/internal/Hub.ts"
import { timerSlack } from "../../../src/internal/time/Timers.ts"
import type { Breaker } from "../../../src/patterns/circuitBreaker/Breaker.ts"
import { addToSpan, spanOf } from "../events/spans.ts"
import type { Definition } from "../metrics/definitions.ts"
import { Exporter } from "../metrics/Exporter.ts"
import type { Histogram } from "../metrics/Histogram.ts"
import type { Target } from "../metrics/NamedSeries.ts"
import { breakerCalls, breakerCallsMax, callDuration, policyMetrics } from "../metrics/policies.ts"
import type { LastCall } from "./LastCall.ts"
import type { CallKind, PolicyReading, Refusals, Tally } from "./readings.ts"

const isExpiry = (error: unknown): boolean => error instanceof TimedOut || error instanceof DeadlineExceeded

/** An enclosing deadline or timeout reaches a call as an interruption, just as a caller who leaves does. */
const ranOutOfTime = (call: Call, exit: AnyExit): boolean =>
  Exit.hasInterrupts(exit) && call.now() + timerSlack >= call.timeLimit.stopsAt

const kindOf = (call: Call, exit: AnyExit): CallKind => {
  const outcome = call.outcomeOf(exit)
  if (outcome === "success") return "successful"
  const error = firstError(exit)
  if (call.attempts === 0 && error !== undefined) return "refused"
  if (isExpiry(error) || ranOutOfTime(call, exit)) return "timeout"
  return outcome === "ignored" ? "ignored" : "failed"
}

/** Counts and times the calls of one policy, and exports its metrics. An unwatched policy runs none of this. */
export class PolicyWatch {
  readonly engine: Engine
  private readonly durationListeners = new Hub<number>()
  private readonly clock: Clock.Clock
  private readonly type: string
  private readonly tally: Tally = {
    successful: 0,
    failed: 0,
    timeout: 0,
    refused: 0,
    ignored: 0,
    lateFailures: 0,
    underWay: 0,
    openings: 0,
    reopenings: 0,
    reloads: 0
  }
  private readonly refusals: Refusals = {
    CircuitOpen: 0,
    BulkheadFull: 0,
    RateLimited: 0,
    Throttled: 0,
    DeadlineExceeded: 0
  }
  private readonly exporter: Exporter<PolicyReading>
  private readonly definitions: ReadonlyArray<Definition<PolicyReading>>
  private readonly durations: Histogram
  private readonly undo: ReadonlyArray<() => void>
  private breaker: Breaker | undefined = undefined
  private breakerPeaks: ReadonlyArray<Definition<PolicyReading>> = []
  private readonly lastCall: LastCall<Engine>
  private readonly failedLate = new WeakSet<Call>()
  private fallbacks = 0

  constructor(engine: Engine, target: Target, clock: Clock.Clock, lastCall: LastCall<Engine>) {
    this.lastCall = lastCall
    this.engine = engine
    this.clock = clock
    this.type = engine.kind === "Configured" ? "policy" : engine.kind.toLowerCase()
    this.exporter = new Exporter(target, engine.name, () => this.read())
    this.definitions = policyMetrics(this.type)
    this.durations = this.exporter.histogram(callDuration(this.type))
    this.undo = [
      engine.wholeCall.decorate((inner) => this.measure(inner)),
      engine.attempts.work.decorate((inner) => this.traceAttempts(inner)),
      onLateFailure(engine, (call, cause) => this.countLateFailure(call, cause))
    ]
    this.followPatterns()
  }

  read(): PolicyReading {
    const { engine } = this
    const { circuitBreaker, bulkhead, rateLimit } = engine.patterns
    const lender = (pattern: { readonly owner: { readonly name: string } } | undefined) =>
      pattern?.owner === engine ? undefined : pattern?.owner.name
    const breaker = circuitBreaker?.settings
    return {
      ...snapshotOf(engine, nowOf(this.clock)),
      // With those of a `Fallback.protect` around it.
      fallbacks: this.fallbacks,
      type: this.type,
      timed: engine.timed,
      tally: { ...this.tally },
      refusals: { ...this.refusals },
      shared: { circuitBreaker: lender(circuitBreaker), bulkhead: lender(bulkhead), rateLimit: lender(rateLimit) },
      thresholds: {
        failureRate: breaker?.window.consecutive === undefined ? breaker?.failureRate : 1,
        slowCallRate: breaker?.slowCall?.rate,
        slowCallMillis: breaker?.slowCall?.after,
        timeoutMillis: Number.isFinite(engine.settings.timeout) ? engine.settings.timeout : undefined
      }
    }
  }

  notice(event: PolicyEvent): void {
    if (event._tag === "Refused") {
      this.refusals[event.error._tag]++
    } else if (event._tag === "Transition" && event.to === "Open") {
      this.tally[event.from === "HalfOpen" ? "reopenings" : "openings"]++
    } else if (event._tag === "FellBack") {
      this.fallbacks++
    } else if (event._tag === "Reloaded") {
      this.tally.reloads++
      this.followPatterns()
    }
  }

  /** Tells how long each call took that was not refused. Returns the way to stop. */
  onDuration(listener: (millis: number) => void): () => void {
    return this.durationListeners.listen(listener)
  }

  close(): void {
    for (const undo of this.undo) undo()
    if (this.breaker) this.breaker.onCounted = undefined
    if (this.lastCall.failedUnder === this.engine) this.lastCall.failedUnder = undefined
    this.exporter.close()
  }

  /** The clock reads are those that a policy makes anyway. */
  private measure(inner: Stage): Stage {
    return (call, next) => {
      const start = call.now()
      this.tally.underWay++
      const rest = inner(call, next)
      // A refusal has its answer already, and is the hot path under overload.
      if (!Exit.isExit(rest)) return Effect.onExitPrimitive(rest, (exit) => this.ended(call, exit, start))
      this.ended(call, rest, start)
      return rest
    }
  }

  private ended(call: Call, exit: AnyExit, start: number): undefined {
    const kind = kindOf(call, exit)
    const millis = call.now() - start
    this.tally.underWay--
    const { lastCall } = this
    lastCall.failedUnder = kind === "successful" || this.engine.closed ? undefined : this.engine
    lastCall.fiberId = call.fiber.id
    lastCall.endedAt = call.now()
    lastCall.millis = millis
    if (kind === "successful") this.tally.successful++
    else this.tally[kind]++
    if (kind === "refused") return
    this.durations.add(millis)
    this.durationListeners.emit(millis)
    // A first attempt that succeeds, as nearly all do, has nothing to add to its own event.
    const span = kind === "successful" && call.attempts === 1 ? undefined : spanOf(call.fiber)
    if (span === undefined) return
    const attributes = { policy: call.host.name, kind, attempts: call.attempts, durationMillis: millis }
    addToSpan(span, call.fiber, "resilience.Ended", attributes)
  }

  /** Its success stays counted, since a counter must never go down. */
  private countLateFailure(call: Call, cause: Cause.Cause<unknown>): void {
    const error = carriedError(Cause.squash(cause))
    this.lastCall.noteLate(error, { policy: this.engine, millis: nowOf(call.clock) - call.startedAt })
    if (call.outcome !== "success" || this.failedLate.has(call)) return
    this.failedLate.add(call)
    this.tally.lateFailures++
    this.tally[isExpiry(error) ? "timeout" : "failed"]++
  }

  private traceAttempts(inner: Stage): Stage {
    const { name: policy, patterns } = this.engine
    return (call, next) => {
      const span = spanOf(call.fiber)
      if (span === undefined) return inner(call, next)
      // Attempts that may be hedged each run as a call of their own, and do not know their number.
      const attributes = patterns.hedge ? { policy, hedge: call.speculative } : { policy, attempt: call.attempts }
      addToSpan(span, call.fiber, "resilience.Attempt", attributes)
      return inner(call, next)
    }
  }

  /** A reload may give a policy a pattern, or take one away. */
  private followPatterns(): void {
    const { circuitBreaker } = this.engine.patterns
    const breaker = circuitBreaker?.owner === this.engine ? circuitBreaker : undefined
    if (breaker !== this.breaker) {
      if (this.breaker) this.breaker.onCounted = undefined
      this.breaker = breaker
      this.breakerPeaks = breaker ? this.timeCallsOf(breaker) : []
    }
    this.exporter.export([...this.definitions, ...this.breakerPeaks])
  }

  private timeCallsOf(breaker: Breaker): ReadonlyArray<Definition<PolicyReading>> {
    const histogram = (kind: string) => this.exporter.histogram(breakerCalls(kind))
    const byKind = { successful: histogram("successful"), failed: histogram("failed"), ignored: histogram("ignored") }
    breaker.onCounted = (kind, millis) => byKind[kind].add(millis)
    return Object.entries(byKind).map(([kind, calls]) => ({
      ...breakerCallsMax(kind),
      combine: Math.max,
      read: () => calls.recentMax(nowOf(this.clock))
    }))
  }
}
