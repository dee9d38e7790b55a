import * as Random from "effect/Random"
import type { Call, Result, Self } from "../../extend/Pattern.ts"
import type { Custom } from "../../internal/events.ts"
import { isFailure } from "../../Outcome.ts"
import { Evidence, type Tally } from "./Evidence.ts"
import type { BalancerSettings } from "./options.ts"
import { logOf, type Norm, type Target, weightOf } from "./Target.ts"
import type { TargetList } from "./TargetList.ts"

/** The weight of one success in the usual latency. */
const normWeight = 0.02
/** Averages fade over this many attempts for each target, so measuring a bad one again takes a fixed share of calls. */
const memoryPerTarget = 30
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
  ended = 0
  judged = 0
  failed = 0
  private successes = 0
  private readonly self: Self<BalancerSettings>
  private readonly targets: TargetList

  constructor(self: Self<BalancerSettings>, targets: TargetList) {
    this.self = self
    this.targets = targets
  }

  get memory(): number {
    return memoryPerTarget * Math.max(1, this.targets.size)
  }

  /** From `firstShare` to 1. */
  shareOf(target: Target, now: number): number {
    const { slowStart } = this.self.settings
    const since = now - target.restoredAt
    return since >= slowStart ? 1 : firstShare + ((1 - firstShare) * since) / slowStart
  }

  /** An attempt that started has its result. */
  observe(target: Target, result: Result): void {
    const { outcome, elapsed } = result
    target.measure(this, elapsed, outcome === "success")
    if (outcome === "success") this.latency += (logOf(elapsed) - this.latency) * weightOf(++this.successes, normWeight)
    this.ended++
    if (outcome === "ignored") target.record(this, undefined)
    else this.judge(target, result)
  }

  /** Also for an attempt that was held open, and has failed since it was observed. */
  judge(target: Target, { call, outcome }: Result): void {
    const failed = isFailure(outcome)
    target.record(this, failed)
    if (target.ejected || !target.listed) return
    if (failed) target.evidence ??= new Evidence(this)
    target.evidence?.add(failed, outcome === "overloaded")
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

  private eject(target: Target, call: Call, reason: string): void {
    const { targets } = this
    const { ejectFor, maxEjectFor } = this.self.settings
    const longest = Math.max(ejectFor, maxEjectFor)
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

  private restore(target: Target, call: Call): void {
    this.targets.setEjected(target, false)
    this.targets.probes.delete(target)
    target.restoredAt = call.now()
    target.forgetResults()
    this.report(target, call, "restored a target")
  }

  private report({ label }: Target, call: Call, message: string): void {
    call.policy.emit<Custom>({ _tag: "Custom", policy: call.policy.name, key: label, message }, call)
  }
}
