import type { Result } from "../../extend/Pattern.ts"
import type { HeapNode } from "../../internal/collections/Heap.ts"
import { isFailure } from "../../Outcome.ts"
import type { Evidence } from "./Evidence.ts"

/** The weight of one result in a target's averages. */
const latencyWeight = 0.2
const failureWeight = 0.1
/** A target is avoided after this many failures in a row, or once its rate exceeds the usual one by about as many. */
const failingStreak = 3
const failingExcess = 0.2
/** Where failures are common, one more costs little: at a usual rate of 5%, a target is avoided for half as long. */
const leniency = 20
/** A target that is twice as slow as usual, or worse, is measured again only when it is out of date. */
const twiceAsSlow = Math.log(2)
/** In `Norm.age`, for one that is barely slower: several times the usual gap between a target's results. */
const shortestWait = 0.1

/** The first weights of an average are larger, so that it is a plain mean until it has enough samples. */
export const weightOf = (samples: number, least: number): number => Math.max(least, 1 / samples)

/** Latencies are averaged as logarithms, so that one long call cannot starve a target. Under 1 ms they are all alike. */
export const logOf = (millis: number): number => Math.log1p(millis)

/** The 5 lets one more attempt stay within the picker's tolerance, so that a target's share can grow from nothing. */
const loadOf = (inFlight: number): number => Math.log(inFlight + 5)

/** What a target is compared with: the recent results of all targets that are not ejected. */
export interface Norm {
  /** The `logOf` the latency of a success. */
  readonly latency: number
  readonly failureRate: number
  /** Grows with calls and with time. What was learnt of a target is out of date once this has grown by 1. */
  readonly age: number
}

/** One target, and what its attempts have shown. In a heap, it waits for its probe. */
export class Target implements HeapNode {
  at = 0
  index = -1
  /** How many targets joined before it. */
  readonly order: number
  readonly value: unknown
  readonly identity: unknown
  readonly label: string
  standby = false
  /** False once it has left the list, while its last attempts end. */
  listed = false
  ejected = false
  /** Ejections and failed probes since it was last well for long. */
  spells = 0
  restoredAt = Number.NEGATIVE_INFINITY
  /** Set from a failure until the target has been cleared or ejected. */
  evidence: Evidence | undefined = undefined
  /** Attempts that are queued, running or held open. */
  inFlight = 0
  /** Those of them that have been sent. */
  running = 0
  failureRate = 0
  readonly counts = { attempts: 0, failures: 0, ejections: 0 }
  private latency = 0
  /** The `loadOf` what was running as the attempts in `latency` began. */
  private load = loadOf(0)
  private samples = 0
  private streak = 0
  /** While it is avoided, it still gets attempts up to this many in flight. */
  private room = 0
  /** Both are values of `Norm.age`. */
  private heardAt = 0
  private avoidedUntil = 0
  private unanswered = 0
  private silentSince = 0

  constructor(value: unknown, identity: unknown, label: string, order: number) {
    this.value = value
    this.identity = identity
    this.label = label
    this.order = order
  }

  /** Undefined until it has been measured. */
  get latencyMillis(): number | undefined {
    return this.samples === 0 ? undefined : Math.expm1(this.latency)
  }

  sent(now: number): void {
    this.counts.attempts++
    this.running++
    if (this.unanswered++ === 0) this.silentSince = now
  }

  answered(now: number): void {
    this.unanswered--
    this.silentSince = now
  }

  /**
   * The `logOf` what one more attempt can expect: the latency that was measured, scaled by how the load has changed since.
   * Measurements alone come too late, and a client that followed them would flood each target in turn. Silence counts
   * too, so a frozen target is avoided before any timeout.
   */
  expectedLatency(norm: Norm, now: number): number {
    // One attempt, and not a burst, finds out whether a slow target is slow still.
    if (this.inFlight === 0 && this.needsMeasuring(norm)) return norm.latency
    const expected = (this.samples === 0 ? norm.latency : this.latency) + loadOf(this.inFlight) - this.load
    return this.unanswered === 0 ? expected : Math.max(expected, logOf(now - this.silentSince))
  }

  /** Whether another attempt would probably fail. */
  isFailing(norm: Norm): boolean {
    if (norm.age < this.avoidedUntil) return this.inFlight >= this.room
    return this.streak >= failingStreak && this.inFlight > this.room
  }

  isOutOfDate(norm: Norm): boolean {
    return norm.age - this.heardAt >= 1
  }

  /** `beside` is how many other attempts were running as this one began. */
  measure(norm: Norm, { outcome, abandoned, elapsed }: Result, beside: number): void {
    const succeeded = outcome === "success"
    const known = this.samples === 0 ? norm.latency : this.latency
    // After a failure the answer is still to come. Only a success can lower the average, so failing quickly earns nothing.
    const sample = logOf(abandoned || isFailure(outcome) ? elapsed + Math.expm1(norm.latency) : elapsed)
    if (succeeded || sample > known) {
      const hasRecovered = succeeded && sample < known && this.needsMeasuring(norm)
      this.samples++
      const weight = hasRecovered ? 1 : weightOf(this.samples, latencyWeight)
      this.latency = known + ((hasRecovered ? Math.max(sample, norm.latency) : sample) - known) * weight
      this.load += (loadOf(beside) - this.load) * weight
    }
    this.heardAt = norm.age
  }

  succeeded(): void {
    this.failureRate *= 1 - failureWeight
    this.streak = 0
  }

  /** `room` is how many attempts it had in hand if it failed for being full, and otherwise 0. */
  failed(norm: Norm, room: number): void {
    this.counts.failures++
    this.failureRate += (1 - this.failureRate) * failureWeight
    const often = ++this.streak >= failingStreak || this.failureRate > norm.failureRate + failingExcess
    if (!often && !this.ejected) return
    this.room = room
    this.avoidedUntil = norm.age + 1 / (1 + leniency * norm.failureRate)
  }

  /** Its rate of failures stays, so that a relapse is caught by its first failure. */
  restore(now: number): void {
    this.restoredAt = now
    this.avoidedUntil = 0
    this.samples = 0
  }

  private needsMeasuring(norm: Norm): boolean {
    const gap = (this.latency - norm.latency) / twiceAsSlow
    // A first success has paid for the connection, so it may say little.
    const wait = this.samples === 1 && this.streak === 0 ? 0 : Math.min(1, gap * gap)
    return this.samples > 0 && gap > 0 && norm.age - this.heardAt > Math.max(shortestWait, wait)
  }
}
