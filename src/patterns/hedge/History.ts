import { KeyedState, type Result } from "../../extend/Pattern.ts"
import { Latencies } from "../../internal/collections/Latencies.ts"

const leastSamples = 20
/** Where nearly every call takes the same time, the p95 itself would hedge them all. */
const margin = 1.02
/** Each call earns this fraction of a hedge that loses, and a few such hedges can be saved up. */
const lossesPerCall = 0.04
const maxSavedLosses = 5
/** At most this share of the calls in flight have a hedge running, though any one call may have its own. */
const hedgedShare = 0.15
const quietAfterOverloadMillis = 1_000

/** What hedging has seen for one key. */
export class History extends KeyedState {
  readonly latencies: Latencies = new Latencies(500)
  private overloadedAt = Number.NEGATIVE_INFINITY
  calls = 0
  hedges = 0
  private affordableLosses = maxSavedLosses

  keepUntil(): number {
    return 0
  }

  /** Undefined until enough latencies are known. */
  get delay(): number | undefined {
    return this.latencies.size < leastSamples ? undefined : Math.max(1, margin * this.latencies.p95())
  }

  /** `timed` says that the attempt's duration is a latency, or at least a lower bound on one. */
  observe({ call, elapsed, outcome }: Result, timed: boolean): void {
    if (timed) this.latencies.add(elapsed)
    if (outcome === "overloaded") this.overloadedAt = call.now()
  }

  wasOverloaded(now: number): boolean {
    return now - this.overloadedAt < quietAfterOverloadMillis
  }

  /**
   * When a queue at the dependency is what makes calls slow, they all pass the p95 together, and a hedge only joins
   * the queue behind its twin. Hedges then lose, and this stops them before they make the queue longer.
   */
  worthHedging(maxHedges: number): boolean {
    return this.affordableLosses > 0 && this.hedges < Math.max(maxHedges, hedgedShare * this.calls)
  }

  /** Credits one call, and charges for those of its hedges that lost. */
  settle(lostHedges: number): void {
    const saved = maxSavedLosses + lossesPerCall * this.calls
    this.affordableLosses = Math.min(saved, this.affordableLosses + lossesPerCall) - lostHedges
  }
}
