// Latencies are skewed, so every mean here is geometric, and a margin is a difference of logarithms.

/** Less than this is no difference, however many attempts show it. */
const tolerance = 0.15
/** How far above the baseline the target is, in spreads: always, and while the baseline rests on one attempt. */
const targetSpreads = 0.42
const doubtSpreads = 0.75
/** In attempts. A dip's evidence is kept for longer where latencies vary more. */
const spreadMemory = 20
const calmMemory = 200
const dipMemory = 26

/** What is known of the dependency's latency, in milliseconds. */
export class Latency {
  /** With no queue. */
  baseline: number
  /** What the limit aims for: the baseline, and just enough queue to keep the workers busy. */
  target = 0
  recent: number
  /** The typical difference between one answer and the next. Unlike a variance, a sudden change does not inflate it. */
  spread = 0.5
  private weight: number
  private previous: number
  private compared = 0

  constructor(baseline: number, attempts: number) {
    this.baseline = this.recent = this.previous = baseline
    this.weight = attempts
    this.learn(baseline, 0, attempts)
  }

  /** The factor by which the mean of this many attempts may be off, at this many standard errors. */
  margin(attempts: number, errors: number): number {
    return Math.exp((errors * this.spread) / Math.sqrt(attempts))
  }

  /** Whether the mean of these attempts is higher than `other` by more than chance. */
  static exceeds(latency: number, other: number, margin: number): boolean {
    return latency > other * margin * (1 + tolerance)
  }

  /** `settled` says that no queue is thought to add to it. */
  answered(latency: number, settled: boolean): void {
    if (settled) {
      const difference = Math.min(3, Math.abs(Math.log(latency / this.previous)))
      this.spread += (difference - this.spread) / Math.min(spreadMemory, 3 + this.compared++)
    }
    this.previous = latency
  }

  follow(latency: number, span: number): void {
    this.recent *= (latency / this.recent) ** (1 / span)
  }

  /** An answer while nothing suggests a queue. */
  learnSlowly(latency: number): void {
    this.learn(latency, 1, calmMemory)
  }

  /** A dip's result. Returns whether it differs so much that it has replaced the baseline. */
  measured(latency: number, attempts: number): boolean {
    const margin = this.margin(1 / (1 / attempts + 1 / this.weight), 2)
    const changed = Latency.exceeds(latency, this.baseline, margin) || Latency.exceeds(this.baseline, latency, margin)
    this.learn(latency, attempts, changed ? 0 : Math.max(2, dipMemory * this.spread ** 2))
    return changed
  }

  private learn(latency: number, attempts: number, memory: number): void {
    this.weight = Math.min(memory, this.weight) + attempts
    this.baseline *= (latency / this.baseline) ** (attempts / this.weight)
    const spreads = targetSpreads + doubtSpreads / Math.sqrt(this.weight)
    this.target = this.baseline * Math.exp(tolerance + spreads * this.spread)
  }
}
