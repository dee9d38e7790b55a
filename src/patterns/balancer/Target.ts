import type { HeapNode } from "../../internal/collections/Heap.ts"
import type { Evidence } from "./Evidence.ts"

/** The weight of one result in a target's averages: three failures in a row take its rate to about a half. */
const sampleWeight = 0.2

/** The first weights of an average are larger, so that it is a plain mean until it has enough samples. */
export const weightOf = (samples: number, least: number): number => Math.max(least, 1 / samples)

/** Latencies are averaged as logarithms, so that one long call cannot starve a target. Under 1 ms they are all alike. */
export const logOf = (millis: number): number => Math.log1p(millis)

/** What a target is compared with. */
export interface Norm {
  /** The `logOf` the latency of the successes of all targets. */
  readonly latency: number
  /** Attempts that have ended, at all targets. */
  readonly ended: number
  /** After how many of those a target's averages have faded to 1/e. */
  readonly memory: number
}

/** One target, and what its attempts have shown. In a heap, it waits for its probe. */
export class Target implements HeapNode {
  at = 0
  /** How many targets joined before it. */
  readonly order: number
  index = -1
  readonly value: unknown
  readonly label: string
  standby = false
  /** False once it has left the list, while its last attempts end. */
  listed = true
  ejected = false
  /** Ejections since it was last well for long. */
  spells = 0
  restoredAt = Number.NEGATIVE_INFINITY
  /** Set from a failure until the target has been cleared or ejected. */
  evidence: Evidence | undefined = undefined
  /** Attempts that are queued, running or held open. */
  inFlight = 0
  readonly counts = { attempts: 0, failures: 0, ejections: 0 }
  private latency = 0
  private samples = 0
  private failureRate = 0
  /** `Norm.ended` at its last result. */
  private heardAt = 0
  private unanswered = 0
  private silentSince = 0

  constructor(value: unknown, label: string, order: number) {
    this.order = order
    this.value = value
    this.label = label
  }

  sent(now: number): void {
    this.counts.attempts++
    if (this.unanswered++ === 0) this.silentSince = now
  }

  answered(now: number): void {
    this.unanswered--
    this.silentSince = now
  }

  /** The `logOf` what an attempt can expect. Silence counts, so a frozen target is avoided before any timeout. */
  expectedLatency(norm: Norm, now: number): number {
    const average = this.samples === 0 ? norm.latency : norm.latency + (this.latency - norm.latency) * this.trust(norm)
    return this.unanswered === 0 ? average : Math.max(average, logOf(now - this.silentSince))
  }

  expectedFailures(norm: Norm): number {
    return this.failureRate === 0 ? 0 : this.failureRate * this.trust(norm)
  }

  /** Undefined until it has been measured. */
  get latencyMillis(): number | undefined {
    return this.samples === 0 ? undefined : Math.expm1(this.latency)
  }

  /** A success shows how long a call takes. Anything else shows only that it takes at least so long. */
  measure(norm: Norm, elapsed: number, succeeded: boolean): void {
    const sample = logOf(elapsed)
    const known = this.samples === 0 ? norm.latency : this.latency
    if (!succeeded && sample <= known) return
    this.latency = known + (sample - known) * weightOf(++this.samples, Math.max(sampleWeight, 1 - this.freshness(norm)))
  }

  record(norm: Norm, failed: boolean | undefined): void {
    if (failed) this.counts.failures++
    // Good news replaces old bad news at once, but bad news adds to it.
    if (failed === false) this.failureRate *= (1 - sampleWeight) * this.freshness(norm)
    else if (failed) this.failureRate += (1 - this.failureRate) * sampleWeight
    this.heardAt = norm.ended
  }

  /** It has passed its probe, so what was known of it is out of date. */
  forgetResults(): void {
    this.samples = 0
    this.failureRate = 0
  }

  /** Averages fade, so that a target which is avoided gets measured again: by one attempt, and not by a burst. */
  private trust(norm: Norm): number {
    return this.inFlight > 0 ? 1 : this.freshness(norm)
  }

  private freshness(norm: Norm): number {
    return Math.exp((this.heardAt - norm.ended) / norm.memory)
  }
}
