// Latencies are skewed, so every mean here is geometric, and a margin is a difference of logarithms.

/** Less than this is no difference, however many attempts show it. */
const tolerance = 0.15
/** How far above the baseline the target is, in spreads: always, and while the baseline rests on one attempt. */
const targetSpreads = 0.42
const doubtSpreads = 0.75
/** In attempts. A dip's evidence is kept for longer where latencies vary more. */
const spreadMemory = 20
const calmMemory = 100
const dipMemory = 26
/** Between dips, the baseline gives way by at most this, or clients could outbid each other for ever. */
const maxConceded = 2
/** Latency may rise gently with load, long before the dependency is full. So small a share of the timeout is no queue. */
const negligibleShare = 0.025
const jitterMillis = 25
/** The target stays under this share of the timeout. */
const timeoutShare = 0.4
/** Answers this many times quicker than the baseline are another kind of call, such as a cache's, unless so many in a row are. */
const quickness = 20
const quickRun = 20

/** Whether one latency is higher than another by more than chance, which is the `margin`. */
export const exceeds = (latency: number, other: number, margin: number): boolean =>
  latency > other * margin * (1 + tolerance)

/** What is known of the dependency's latency, in milliseconds. */
export class Latency {
  /** With no queue. */
  baseline: number
  /** What the limit aims for: the baseline, and just enough queue to keep the workers busy. */
  target = 0
  recent: number
  previous: number
  timeout: number
  /** The typical difference between one answer and the next. Unlike a variance, a sudden change does not inflate it. */
  spread = 0.5
  private weight: number
  private compared = 0
  private conceded = 1
  private quickAnswers = 0

  constructor(baseline: number, attempts: number, timeout: number) {
    this.timeout = timeout
    this.baseline = this.recent = this.previous = baseline
    this.weight = attempts
    this.learn(baseline, 0, attempts)
  }

  /** The factor by which the mean of this many attempts may be off, at this many standard errors. */
  margin(attempts: number, errors: number): number {
    return Math.exp((errors * this.spread) / Math.sqrt(attempts))
  }

  /** The target, unless the margin would take it so near the timeout that slow answers are lost. */
  get safeTarget(): number {
    return Math.min(this.target, Math.max((1 + tolerance) * this.baseline, timeoutShare * this.timeout))
  }

  /** How many answers `recent` is the mean of: half a round trip's, and more where they vary much. */
  span(concurrency: number): number {
    return 2 + 5 * this.spread ** 2 + concurrency / 2
  }

  isAbove(threshold: number, concurrency: number): boolean {
    return this.recent > threshold && this.recent > threshold * this.margin(this.span(concurrency), 1.25)
  }

  isOtherKind(latency: number): boolean {
    this.quickAnswers = this.baseline > 2 && latency * quickness < this.baseline ? this.quickAnswers + 1 : 0
    return this.quickAnswers > 0 && this.quickAnswers < quickRun
  }

  answered(latency: number): void {
    const difference = Math.min(3, Math.abs(Math.log(latency / this.previous)))
    this.spread += (difference - this.spread) / Math.min(spreadMemory, 3 + this.compared++)
    this.previous = latency
  }

  follow(latency: number, concurrency: number): void {
    this.recent *= (latency / this.recent) ** (1 / this.span(concurrency))
  }

  /** An answer while nothing suggests a queue. It takes some 20 round trips to count, so a queue that grows is noticed. */
  learnSlowly(latency: number, concurrency: number): void {
    this.learn(latency, 1, calmMemory + 20 * concurrency)
  }

  /** Moves the baseline up, until the target is the latency that there is. Returns false if it may go no further. */
  concede(concurrency: number): boolean {
    if (this.conceded > maxConceded) return false
    const rise = Math.max(1, this.recent / this.target) ** (1 / this.span(concurrency))
    this.baseline *= rise
    this.target *= rise
    this.conceded *= rise
    return true
  }

  /** A dip's result. Returns whether it differs so much that it has replaced the baseline. */
  measured(latency: number, attempts: number, maxRaise: number): boolean {
    const margin = this.margin(1 / (1 / attempts + 1 / this.weight), 2)
    const changed = exceeds(latency, this.baseline, margin) || exceeds(this.baseline, latency, margin)
    this.learn(
      Math.min(latency, maxRaise * this.baseline),
      attempts,
      changed ? 0 : Math.max(2, dipMemory * this.spread ** 2)
    )
    this.conceded = 1
    return changed
  }

  private learn(latency: number, attempts: number, memory: number): void {
    this.weight = Math.min(memory, this.weight) + attempts
    this.baseline *= (latency / this.baseline) ** (attempts / this.weight)
    const spreads = targetSpreads + doubtSpreads / Math.sqrt(this.weight)
    const negligible = Math.min(negligibleShare * this.timeout, this.baseline + jitterMillis)
    this.target = Math.max(this.baseline + negligible, this.baseline * Math.exp(tolerance + spreads * this.spread))
  }
}
