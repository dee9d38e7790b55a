import { NoTargets } from "../../Errors.ts"
import {
  type Call,
  type Guard,
  makeError,
  type Permit,
  type Refusal,
  type Result,
  type RunningPolicy,
  refuse
} from "../../extend/Pattern.ts"
import { isFailure } from "../../Outcome.ts"
import type { Health } from "./Health.ts"
import type { Target } from "./Target.ts"
import type { TargetList } from "./TargetList.ts"

export const noTargets = ({ name }: RunningPolicy): Refusal<NoTargets> =>
  refuse(makeError(NoTargets, { _tag: "NoTargets", policy: name }))

const isChoice = (permit: Permit): permit is Choice => permit instanceof Choice

/** The choice that was made for this attempt or the nearest that encloses it: by this balancer, or by any. */
export const choiceAround = (attempt: Call | undefined, by?: RunningPolicy): Choice | undefined =>
  attempt &&
  (((by ?? attempt.policy) === attempt.policy && attempt.ownPermit(isChoice)) || choiceAround(attempt.enclosing, by))

/** One attempt's target. As its outermost permit, it learns when the attempt starts, is answered and ends. */
export class Choice implements Guard, Permit {
  readonly target: Target
  result: Result | undefined = undefined
  private readonly health: Health
  private readonly targets: TargetList
  private wasEjected = false
  private isProbe = false
  private sent = false
  /** The target's other attempts that were running as this one began. */
  private beside = 0

  constructor(target: Target, health: Health, targets: TargetList) {
    this.target = target
    this.health = health
    this.targets = targets
  }

  enter(call: Call): Permit {
    const { target } = this
    target.inFlight++
    this.wasEjected = target.ejected
    this.isProbe = target.index >= 0 && target.at <= call.now()
    if (this.isProbe) this.targets.probes.delete(target)
    return this
  }

  /** The target may have left, or been ejected, while the attempt was queued. */
  recheck({ policy }: Call): Refusal | undefined {
    const { listed, ejected } = this.target
    return listed && (this.wasEjected || !ejected) ? undefined : noTargets(policy)
  }

  start(attempt: Call): void {
    if (this.sent) return
    this.sent = true
    this.beside = this.target.running
    this.target.sent(attempt.now())
  }

  observe(result: Result): void {
    const { target, health } = this
    this.result = result
    if (this.sent) {
      target.answered(result.call.now())
      health.observe(target, result, this.beside)
    }
    if (this.wasEjected) health.probed(target, result, this.isProbe)
  }

  leave(result: Result): void {
    const { target } = this
    if (this.result?.outcome === "success" && isFailure(result.outcome)) this.health.judge(target, result, this.beside)
    this.result = result
    if (this.sent) target.running--
    target.inFlight--
    this.targets.dropIfGone(target)
  }
}
