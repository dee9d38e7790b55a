/** Tries again when that is safe, likely to help, affordable and in time. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "./Errors.ts"
import type { CallOptions } from "./extend/contract.ts"
import type { ClassifyOptions, KeyOptions } from "./internal/options/policy.ts"
import { type Report, reportOf } from "./internal/retryReport.ts"
import { makeService, type OptionsOr, type PatternClass } from "./internal/service.ts"
import { makeStandalone, type Protector } from "./internal/standalone.ts"
import { budget } from "./patterns/budget/index.ts"
import type { BudgetOption } from "./patterns/budget/options.ts"
import { retry } from "./patterns/retry/index.ts"
import type { RetryOptions } from "./patterns/retry/options.ts"

export type { RetryStopReason as StopReason } from "./Events.ts"
export type { Report }

export interface Options extends RetryOptions, ClassifyOptions, KeyOptions {
  /** Names it in events and configuration. */
  readonly name?: string | undefined
  /** Whether running the call twice does no harm. If not, only `"unsent"` and `"conflict"` are retried. */
  readonly idempotent: boolean
  /** Default: 20% of recent calls, plus a reserve of 10. */
  readonly budget?: BudgetOption | undefined
}

type PerCall = Pick<CallOptions, "key" | "idempotent">

export interface Retry extends Protector<PerCall, never> {}

/**
 * Retry on its own. It adds no error: a call that it gives up on ends as its last attempt did.
 *
 * ```ts
 * const retry = yield* Retry.make({ idempotent: true, maxAttempts: 4 })
 * yield* retry.protect(read)
 * ```
 */
export const make = (options: Options): Effect.Effect<Retry, InvalidPolicy, Scope.Scope> =>
  Effect.map(
    makeStandalone("Retry", [retry, budget], options, ["idempotent", "budget", "expected", "classify"]),
    ([protector]) => protector
  )

/** `make`, as a service with a Layer. */
export const Service: <Self>() => <const Name extends string, E = never, R = never>(
  name: Name,
  options: OptionsOr<Omit<Options, "name">, E, R>
) => PatternClass<Self, Name, Retry, PerCall, never, E, R> = makeService(make)

/**
 * Why retrying stopped, and how the earlier attempts ended. It survives `mapError`.
 *
 * ```ts
 * call.pipe(Risk.protect, Effect.tapCause((cause) => Effect.log(Retry.report(cause))))
 * ```
 */
export const report = (cause: Cause.Cause<unknown>): Option.Option<Report> => Option.fromUndefinedOr(reportOf(cause))
