import * as Random from "effect/Random"
import { type Call, type Result, type Self, timerSlack } from "../../extend/Pattern.ts"
import type { Custom } from "../../internal/events.ts"
import { isFailure } from "../../Outcome.ts"
import { Evidence, type Tally } from "./Evidence.ts"
import type { BalancerSettings } from "./options.ts"
import { logOf, type Norm, type Target, weightOf } from "./Target.ts"
import type { TargetList } from "./TargetList.ts"

/** The weight of one result in the usual latency, and in the usual rate of failures, which an outlier's few must not move. */
const latencyWeight = 0.02
const failureWeight = 0.005
/**
 * What is known of a target is out of date after this many attempts at the others, or after `maxEjectFor`. So trying a
 * bad target again takes at most 1 call in 400, which is out of sight of a p99.
 */
const minMemory = 400
const memoryPerTarget = 80
/** A timeout comes of queueing, and not of a hang, when successes take a third as long. */
const nearTimeout = Math.log(3)
/** Keeps clients that ejected a target together from coming back together. */
const jitter = 0.2
/** The share of its calls that a target takes just after its probe. */
const firstShare = 0.1
/** How soon a probe that showed nothing is made again. */
const probeAgainMillis = 1_000

export const randomOf = (call: Call): number => call.fiber.getRef(Random.Random).nextDoubleUnsafe()

/** Learns from each result, ejects outliers, and restores them. */
export class Health implements Norm, Tally {
  latency = 0
  failureRate = 0
  age = 0
  judged = 0
  failed = 0
  private successes = 0
  private agedAt: number | undefined = undefined
  private readonly self: Self<BalancerSettings>
  private readonly targets: TargetList

  constructor(self: Self<BalancerSettings>, targets: TargetList) {
    this.self = self
    this.targets = targets
  }

  advance(now: number): void {
    this.age += (now - (this.agedAt ?? now)) / this.longestSpell
    this.agedAt = now
  }

  /** From `firstShare` to 1. */
  shareOf(target: Target, now: number): number {
    const { slowStart } = this.self.settings
    const since = now - target.restoredAt
    return since >= slowStart ? 1 : firstShare + ((1 - firstShare) * since) / slowStart
  }

  /** An attempt that started has its result. */
  observe(target: Target, result: Result, beside: number): void {
    const { outcome, elapsed } = result
    this.advance(result.call.now())
    target.measure(this, result, beside)
    if (outcome === "success")
      this.latency += (logOf(elapsed) - this.latency) * weightOf(++this.successes, latencyWeight)
    this.age += 1 / Math.max(minMemory, memoryPerTarget * this.targets.size)
    if (outcome !== "ignored") this.judge(target, result, beside)
  }

  /** Also for an attempt that was held open, and has failed since it was observed. */
  judge(target: Target, result: Result, beside: number): void {
    const { call, outcome } = result
    const failed = isFailure(outcome)
    const room = failed && this.showsOverload(result) ? beside : 0
    if (failed) target.failed(this, room)
    else target.succeeded()
    if (target.ejected || !target.listed) return
    this.failureRate += (Number(failed) - this.failureRate) * failureWeight
    // A target that is full is no outlier, and ejecting it would overload the rest.
    if (failed && room === 0) target.evidence ??= new Evidence(this)
    if (room === 0) target.evidence?.add(failed, outcome === "overloaded")
    this.judged++
    if (failed) this.failed++
    // A tenant may have a quota of its own.
    if (outcome === "exhausted" && call.tenant === undefined) this.eject(target, call, "its quota is exhausted")
    else this.review(target, call)
  }

  /** The others' successes are evidence too, so a verdict can come while the target gets no calls. */
  review(target: Target, call: Call): void {
    const verdict = target.evidence?.verdict(this)
    if (verdict === "cleared") target.evidence = undefined
    else if (verdict === "outlier") this.eject(target, call, "it fails more than the others")
  }

  /** An attempt has ended that went to the target while it was ejected: its probe, or a last resort. */
  probed(target: Target, { call, outcome, started }: Result, wasDue: boolean): void {
    if (!target.ejected || !target.listed) return
    if (outcome !== "ignored" && !isFailure(outcome)) this.restore(target, call)
    else if (wasDue && (isFailure(outcome) || (started && call.superseded)))
      this.eject(target, call, "its probe failed")
    else if (target.index < 0) this.targets.probes.set(target, call.now() + probeAgainMillis)
  }

  private showsOverload({ outcome, elapsed, call }: Result): boolean {
    return (
      outcome === "overloaded" || (elapsed + timerSlack >= call.timeout && logOf(elapsed) < this.latency + nearTimeout)
    )
  }

  private get longestSpell(): number {
    return Math.max(this.self.settings.ejectFor, this.self.settings.maxEjectFor)
  }

  private eject(target: Target, call: Call, reason: string): void {
    const { targets } = this
    const { ejectFor } = this.self.settings
    const longest = this.longestSpell
    const now = call.now()
    target.evidence = undefined
    if (!target.ejected) {
      if (targets.active === 1) return
      if (now - target.restoredAt > longest) target.spells = 0
      target.counts.ejections++
    }
    const spell = Math.min(longest, ejectFor * 2 ** target.spells++) * (1 + jitter * (2 * randomOf(call) - 1))
    targets.setEjected(target, true)
    targets.probes.set(target, now + spell)
    this.report(target, call, `ejected a target for ${+(spell / 1000).toFixed(1)} s: ${reason}`)
  }

  restore(target: Target, call: Call): void {
    this.targets.setEjected(target, false)
    this.targets.probes.delete(target)
    target.restore(call.now())
    this.report(target, call, "restored a target")
  }

  private report({ label }: Target, call: Call, message: string): void {
    call.policy.emit<Custom>({ _tag: "Custom", policy: call.policy.name, key: label, message }, call)
  }
}
