import * as Context from "effect/Context"
import * as Predicate from "effect/Predicate"
import * as Core from "../../src/Policy.ts"
import { defaultEnvironment, promiseSettings } from "./internal/build.ts"
import { withOwnClock } from "./internal/clock.ts"
import { makePolicy, policyOver } from "./internal/policy.ts"
import { RunningAttempt } from "./internal/RunningAttempt.ts"
import type { PatternOptions, PolicyOptions, PromiseOptions } from "./options.ts"
import type { Attempt, EffectPolicy, Policy } from "./types.ts"

export interface SharingOptions extends PromiseOptions {
  /** From `Effect.context()`, for calls to use the program's clock, logger and tracer. */
  readonly context?: object | undefined
}

/**
 * Throws `InvalidPolicy` for options that cannot work. Make it once, and keep it: it holds the state.
 *
 * ```ts
 * const risk = createPolicy({ name: "risk", idempotent: true, timeout: 800, retry: {}, circuitBreaker: {} })
 * await risk.run(({ signal }) => score(id, { signal }))
 * ```
 */
export function createPolicy(options: PolicyOptions): Policy
/** Shares the state of a policy that an Effect program runs. Closing the result leaves that policy open. */
export function createPolicy(policy: EffectPolicy, options?: SharingOptions): Policy
export function createPolicy(given: PolicyOptions | EffectPolicy, options: SharingOptions = {}): Policy {
  if (!Predicate.hasProperty(given, "protect")) return makePolicy(given, defaultEnvironment)
  const context = Context.isContext(options.context) ? withOwnClock(options.context) : defaultEnvironment.context
  const shared = { policy: given as Core.Policy<unknown>, context, close: async () => {} }
  return policyOver(shared, promiseSettings(given.name, options))
}

/** The attempt that this code runs in, however deep in its calls. */
export const currentAttempt = (): Attempt | undefined => RunningAttempt.current()

/** Overload control that needs no tuning. Spread it into a policy, and say whether its calls are idempotent. */
export const adaptive: PatternOptions = Core.adaptive

/** For a job that must get through its work: calls wait instead of being refused, at the pace that the dependency allows. */
export const batch: PatternOptions = Core.batch
