import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { BulkheadFull, DeadlineExceeded, type NoTargets, RateLimited } from "../../Errors.ts"
import {
  type Call,
  type Drive,
  type Driver,
  firstError,
  type Next,
  type Result,
  type Self
} from "../../extend/Pattern.ts"
import { isLocalRefusal } from "../../internal/errors.ts"
import type { BuiltInSettings } from "../index.ts"
import { Choice, choiceAround, noTargets } from "./Choice.ts"
import { Health } from "./Health.ts"
import type { BalancerSettings } from "./options.ts"
import { Picker } from "./Picker.ts"
import { type BalancerSnapshot, snapshotOf } from "./snapshot.ts"
import type { Target } from "./Target.ts"
import { TargetList } from "./TargetList.ts"

/** Under overload every target refuses, and a call must not ask a thousand. */
const maxPassedOver = 16

/** Whether another target might take an attempt that ended so. A rate limit and a deadline are the same for all. */
const canPassOver = (result: Result): boolean => {
  const { started, outcome } = result
  if (started) return outcome === "exhausted" && !result.forbidsRetry()
  const error = firstError(result.exit)
  return isLocalRefusal(error) && !(error instanceof RateLimited || error instanceof DeadlineExceeded)
}

const mayRetrySuccess = ({ policy }: Call): boolean => (policy.settings as BuiltInSettings).retry?.when !== undefined

const hasQueued = ({ exit }: Result): boolean => {
  const error = firstError(exit)
  return error instanceof BulkheadFull && (error.reason === "WaitedTooLong" || error.reason === "Shed")
}

/** Sends each attempt to a target, whose label becomes the key of the patterns further in. */
export class Router implements Driver<NoTargets> {
  readonly targets: TargetList
  /** Closed while a stream has yet to give its first list. */
  readonly listed: Latch.Latch = Latch.makeUnsafe(true)
  private readonly health: Health
  private readonly picker: Picker
  /** By the whole call, where it may have another attempt. Most end with their first, and an entry is costly. */
  private readonly earlier = new WeakMap<Call, Array<Choice>>()

  constructor(self: Self<BalancerSettings>) {
    this.targets = new TargetList((label) => self.policy.forget(label))
    this.health = new Health(self, this.targets)
    this.picker = new Picker(this.targets, this.health)
  }

  run(call: Call, next: Next): Drive<NoTargets> {
    const route = (): Drive<NoTargets> => this.route(call, next, this.earlierOf(call))
    if (this.listed.isOpen()) return Effect.suspend(route)
    return Effect.flatMap(Effect.timeoutOption(this.listed.await, Math.min(call.timeout, call.remaining())), route)
  }

  hasSpare(call: Call, next: Next): boolean {
    const target = this.picker.pickHealthy(call, this.earlierOf(call))
    return target !== undefined && next.hasSpare(call, target.label)
  }

  snapshot(now: number): BalancerSnapshot {
    return snapshotOf(this.targets, this.health, now)
  }

  /** `last` is how the attempt ended at the last of the `skipped` targets. */
  private route(
    call: Call,
    next: Next,
    earlier: Array<Choice>,
    skipped: ReadonlyArray<Target> = [],
    last?: Result
  ): Drive<NoTargets> {
    const target = skipped.length < maxPassedOver ? this.picker.pick(call, earlier, skipped) : undefined
    if (target === undefined) return Effect.succeed(last ?? noTargets(call.policy))
    const choice = new Choice(target, this.health, this.targets)
    earlier.push(choice)
    if (call !== call.root) this.earlier.set(call.root, earlier)
    // A call waits in one target's queue at most. After that it takes only a permit that is free.
    const speculative = (last && (last.call.speculative || hasQueued(last))) || undefined
    const attempt = Effect.flatMap(next(call, { key: target.label, guard: choice, speculative }), (result) => {
      if (result.outcome === "success" && !mayRetrySuccess(call)) return Effect.succeed(result)
      this.earlier.set(call.root, earlier)
      return canPassOver(result)
        ? this.route(call, next, earlier, [...skipped, target], result)
        : Effect.succeed(this.withoutNeedlessWait(call, result, earlier))
    })
    // An attempt that is held open has its permits, which the next may need.
    return last?.held ? Effect.andThen(last.discard() ?? Effect.void, attempt) : attempt
  }

  /** A wait that one target asks for does not bind a retry that will go to another. */
  private withoutNeedlessWait(call: Call, result: Result, earlier: Array<Choice>): Result {
    if (!result.started || result.reading.retryAfter === undefined) return result
    const tried = earlier.map(({ target }) => target)
    const other = this.picker.pickHealthy(call, earlier, tried)
    return other ? result.withExit(result.exit, { ...result.reading, retryAfter: undefined }) : result
  }

  private earlierOf({ root, options, policy }: Call): Array<Choice> {
    const broken = options.resume && choiceAround(options.resume.attempt, policy)
    return this.earlier.get(root) ?? (broken ? [broken] : [])
  }
}
