// Latencies are skewed, so every mean here is geometric, and a spread is a difference of logarithms.
import type { AdaptiveSettings } from "../options.ts"

/** The target is this far above the baseline, and further by this many standard errors of the baseline. */
const headroom = 0.15
const doubt = 1.25
/** Latency may rise gently with load, long before the dependency is full. So small a share of the timeout is no queue. */
const negligibleShare = 0.025
const negligibleRise = 0.5
const jitterMillis = 25
/** The target stays under this share of the timeout. */
const timeoutShare = 0.4
/** In baselines, where none is set. */
const leastTimeout = 10
/** `recent` is high once it is above the target by this many of its standard errors. */
const highErrors = 0.8
/** Above this multiple of the baseline, answers may have queued, and the baseline does not follow them. */
const calmRise = 1.3
/** In attempts. */
const spreadMemory = 20
const leastMemory = 6
const calmMemory = 100
const answersPerVariance = 6

/** What is known of the dependency's latency, in milliseconds. Until something is, it is taken to be the timeout. */
export class Latency {
  /** With no queue. */
  baseline: number
  /** What the limit aims for: the baseline, and enough queue to keep the workers busy. */
  target: number
  recent: number
  settings: AdaptiveSettings
  /** The typical difference between one answer and the next. Unlike a variance, a sudden change does not inflate it. */
  spread = 0.5
  /** How many attempts the baseline rests on. */
  weight = 0
  /** Only a measurement takes the baseline above this, so a queue that grows slowly is never taken for normal. */
  private ceiling = 0
  private latestSpread = 0.5
  private quietSpread = 0.5
  private previous = 0
  private compared = 0

  constructor(settings: AdaptiveSettings) {
    this.settings = settings
    this.baseline = this.target = this.recent = settings.timeout
  }

  /** With none set, what stands in for it must leave room for a slow dependency. */
  get timeout(): number {
    const { timeout, timed } = this.settings
    return timed || this.weight === 0 ? timeout : Math.max(timeout, leastTimeout * this.baseline)
  }

  /** The target, unless that is so near the timeout that slow answers would be lost. */
  get safeTarget(): number {
    return Math.min(this.target, Math.max((1 + 2 * headroom) * this.baseline, timeoutShare * this.timeout))
  }

  /** The factor by which the mean of this many attempts may be off, at this many standard errors. */
  margin(attempts: number, errors: number = 1): number {
    return Math.exp((errors * this.spread) / Math.sqrt(attempts))
  }

  /** How many answers `recent` is the mean of: a round trip's, and more where they vary much. */
  span(concurrency: number): number {
    return 2 + answersPerVariance * this.spread ** 2 + concurrency
  }

  isHigh(concurrency: number): boolean {
    return this.recent > this.target && this.recent > this.target * this.margin(this.span(concurrency), highErrors)
  }

  /** A queue makes latencies alike, which would hide how little a few probes show. So `queued` answers only add spread. */
  compare(latency: number, queued: boolean): void {
    const difference = this.previous === 0 ? this.spread : Math.min(3, Math.abs(Math.log(latency / this.previous)))
    const memory = Math.min(spreadMemory, 2 + this.compared++)
    this.latestSpread += (difference - this.latestSpread) / memory
    if (!queued) this.quietSpread = this.spread + (difference - this.spread) / memory
    this.spread = queued ? Math.max(this.latestSpread, this.quietSpread) : this.quietSpread
    this.previous = latency
  }

  /** While all is `calm`, the baseline follows too, over some 20 round trips. */
  follow(latency: number, concurrency: number, calm: boolean): void {
    this.recent *= (latency / this.recent) ** (1 / this.span(concurrency))
    if (!calm || this.recent > this.baseline * calmRise * this.margin(this.span(concurrency))) return
    this.weight = Math.min(this.weight + 1, calmMemory + 20 * concurrency)
    this.rebase(Math.min(this.ceiling, this.baseline * (latency / this.baseline) ** (1 / (this.weight + leastMemory))))
  }

  measured(latency: number, attempts: number): void {
    this.weight = attempts
    this.ceiling = (1 + headroom) * latency * this.margin(attempts, 2)
    this.rebase(latency)
  }

  private rebase(baseline: number): void {
    this.baseline = baseline
    const negligible = Math.min(negligibleShare * this.timeout, negligibleRise * baseline + jitterMillis)
    this.target = Math.max(baseline + negligible, baseline * (1 + headroom) * this.margin(this.weight, doubt))
  }
}
