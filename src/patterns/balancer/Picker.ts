import type { Call } from "../../extend/Pattern.ts"
import { isFailure } from "../../Outcome.ts"
import type { Choice } from "./Choice.ts"
import { type Health, randomOf } from "./Health.ts"
import type { Target } from "./Target.ts"
import type { TargetList } from "./TargetList.ts"

/** How well a target suits an attempt, before latency and load are compared. Lower is better. */
const Fit = {
  fresh: 0,
  /** In slow start, and not its turn. */
  recovering: 1,
  /** Another attempt of the call went there, and has not failed. */
  tried: 2,
  failing: 3,
  /** And one more for each further attempt of the call that failed there. */
  failed: 4
} as const

/** Latencies within this ratio are taken as equal. Otherwise noise would starve one of several equal targets. */
const tolerance = Math.log(1.25)
/** A target that is this much slower than usual is not one of the two, or two bad ones would often be the only choice. */
const slowRatio = Math.log(1.4)
/** Bounds the work of a pick. */
const maxDraws = 8

interface Candidate {
  readonly target: Target
  readonly fit: number
  readonly latency: number
}

const isBetter = (a: Candidate, b: Candidate | undefined): boolean => {
  if (b === undefined || a.fit !== b.fit) return b === undefined || a.fit < b.fit
  const gap = a.latency - b.latency
  return Math.abs(gap) > tolerance ? gap < 0 : a.target.inFlight < b.target.inFlight
}

/** Picks the better of two targets at random. Always taking the best would send every client to the same one. */
export class Picker {
  private readonly targets: TargetList
  private readonly health: Health

  constructor(targets: TargetList, health: Health) {
    this.targets = targets
    this.health = health
  }

  /** `earlier` are the call's other attempts. No target in `skipped` is picked. */
  pick(call: Call, earlier: ReadonlyArray<Choice>, skipped: ReadonlyArray<Target>): Target | undefined {
    const { targets, health } = this
    const now = call.now()
    health.advance(now)
    const due = targets.probes.first
    if (due && due.at <= now) {
      // A standby gets no call that another can take, so the next time that it is needed is its probe.
      if (due.standby) health.restore(due, call)
      else if (earlier.length === 0 && this.mayProbe(due, call)) return due
    }
    let best = this.draw(targets.primaries, call, now, earlier, skipped)
    if (best?.fit === Fit.fresh || best?.fit === Fit.tried) return best.target
    const standby = this.draw(targets.standbys, call, now, earlier, skipped)
    if (standby && (best === undefined || standby.fit < best.fit)) best = standby
    // Passing the refusals of open breakers on to a target that is full would open its breaker too.
    if (skipped.length > 0 && best?.target.isFailing(health)) return undefined
    // An ejected target is the last resort when the rest fail, but not when they are merely full.
    const allFail = best ? best.target.isFailing(health) : skipped.length === 0
    const ejected = allFail && !call.speculative ? this.draw(targets.ejected, call, now, earlier, skipped) : undefined
    return ejected && ejected.fit < (best?.fit ?? Infinity) ? ejected.target : best?.target
  }

  /** The same, but undefined in place of a target that is failing or ejected. */
  pickHealthy(call: Call, earlier: ReadonlyArray<Choice>, skipped: ReadonlyArray<Target> = []): Target | undefined {
    const target = this.pick(call, earlier, skipped)
    return target?.ejected || target?.isFailing(this.health) ? undefined : target
  }

  /** A probe that fails costs a call that cannot be retried its result, so those probe more rarely. */
  private mayProbe(target: Target, call: Call): boolean {
    return (call.idempotent && call.policy.has("retry")) || target.isOutOfDate(this.health)
  }

  /** Shuffles the front of the array as it goes, so that it never draws a target twice. */
  private draw(
    from: Array<Target>,
    call: Call,
    now: number,
    earlier: ReadonlyArray<Choice>,
    skipped: ReadonlyArray<Target>
  ): Candidate | undefined {
    const { health } = this
    const draws = maxDraws + earlier.length + skipped.length
    // Further attempts are too few to flood a target, so they take the best that they can find.
    const enough = earlier.length === 0 ? 2 : draws
    let best: Candidate | undefined
    for (let index = 0, sound = 0; index < Math.min(draws, from.length) && sound < enough; index++) {
      const drawn = index + Math.floor(randomOf(call) * (from.length - index))
      const target = from[drawn] as Target
      from[drawn] = from[index] as Target
      from[index] = target
      if (target.evidence) health.review(target, call)
      // The review has ejected it, and the next one has taken its place.
      if (from[index] !== target) index--
      else if (!skipped.includes(target)) {
        const latency = target.expectedLatency(health, now)
        const candidate = { target, latency, fit: this.fitOf(target, call, now, earlier) }
        if (candidate.fit === Fit.fresh && latency < health.latency + slowRatio) sound++
        if (isBetter(candidate, best)) best = candidate
      }
    }
    return best
  }

  private fitOf(target: Target, call: Call, now: number, earlier: ReadonlyArray<Choice>): number {
    let tried = false
    let failures = 0
    for (const { target: other, result } of earlier) {
      tried ||= other === target
      if (other === target && result && isFailure(result.outcome)) failures++
    }
    if (failures > 0) return Fit.failed + failures - 1
    if (target.isFailing(this.health)) return tried ? Fit.failed : Fit.failing
    if (tried) return Fit.tried
    const share = this.health.shareOf(target, now)
    return share < 1 && randomOf(call) >= share ? Fit.recovering : Fit.fresh
  }
}
