import type { Arrivals } from "./Arrivals.ts"
import type { Load } from "./Dip.ts"
import type { Latency } from "./Latency.ts"

/** The evidence is the log-likelihood that a dip lowers the latency by this logarithm, and not by nothing. */
const effect = 0.25
const convincing = 2
const mostEvidence = 6
const leastSpread = 0.2
/** A backlog is hopeless if it would take this share of a timeout to send, and calls come this much faster than they go. */
const backlogShare = 0.8
const excess = 1.5
/** With no timeout, as on a server, the callers' patience is unknown. It is enough that it has lasted this many latencies. */
const lastingFor = 8
/** Shedding ends once fewer calls than this share are being lost. It remembers this many round trips' losses. */
const leastLoss = 0.025
const lossRounds = 4

/**
 * Whether calls are going to be lost anyway. Only then is it better to lose them at once than to let them wait. It stops
 * when scheduled dips do not support the restriction, which is then about to be lifted.
 */
export class Shedding {
  private evidence = 0
  /** Each lost call adds one, and each that is sent takes away `leastLoss`. */
  private losses = 0

  get active(): boolean {
    return this.losses > 0 && this.evidence > 0
  }

  weigh(load: Load, measured: number, probes: number, latency: Latency): void {
    const variance = Math.max(leastSpread, latency.spread) ** 2 * (1 / probes + 1 / latency.span(load.concurrency))
    const added = (effect * (Math.log(load.latency / measured) - effect / 2)) / variance
    this.evidence = Math.min(mostEvidence, Math.max(0, this.evidence + added))
  }

  /** Starts before any call is lost, if calls come too fast and the backlog would soon be timing them out anyway. */
  forecast(queued: number, waited: number, arrivals: Arrivals, window: number, latency: Latency): void {
    const throughput = window / latency.recent
    if (arrivals.rate <= excess * throughput) return
    const convinced = this.evidence > convincing
    const hopeless = latency.settings.timed
      ? convinced && queued > backlogShare * latency.timeout * throughput
      : (convinced || arrivals.surge() > excess) && waited > lastingFor * latency.target
    if (hopeless) this.start(window)
  }

  start(window: number): void {
    this.evidence = Math.max(this.evidence, convincing)
    this.lost(window, Number.POSITIVE_INFINITY)
  }

  /** Calls have left the queue unserved. */
  lost(window: number, calls: number): void {
    this.losses = Math.min(lossRounds * (5 + window), this.losses + calls)
  }

  sent(): void {
    this.losses = Math.max(0, this.losses - leastLoss)
  }

  stop(): void {
    this.losses = 0
  }

  reset(): void {
    this.losses = this.evidence = 0
  }
}
