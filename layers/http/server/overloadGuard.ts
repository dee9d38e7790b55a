// The overload guard, as both `Guard` and the server-wide middleware use it.
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Bulkhead from "../../../src/Bulkhead.ts"
import type { InvalidPolicy, ResilienceError } from "../../../src/Errors.ts"
import * as Adapter from "../../../src/extend/Adapter.ts"
import * as F from "../../../src/extend/Options.ts"
import { bulkhead as bulkheadPattern } from "../../../src/patterns/bulkhead/index.ts"
import { CallerShares } from "../../internal/CallerShares.ts"
import { readOptions, span } from "../../internal/options.ts"
import type { Problem } from "../Problem.ts"
import { Admission } from "./Admission.ts"
import { type By, byField, withCallerKey } from "./callers.ts"
import { LoopDelay } from "./LoopDelay.ts"
import * as problems from "./problems.ts"

export interface GuardOptions<E = never, R = never>
  extends Omit<Bulkhead.Options, "maxConcurrent" | "perKey" | "maxKeys"> {
  /** `"adaptive"` finds the limit from the handlers' latency and the event loop's delay. Default: 1,000. */
  readonly maxConcurrent?: Bulkhead.Options["maxConcurrent"]
  /**
   * How many requests of other addresses may run above the limit, while one address holds most of the permits. Default: a
   * tenth of the limit, rounded up, and none for a limit of 1 or with `perCaller`.
   */
  readonly reserve?: number | undefined
  /** An adaptive limit falls for as long as timers run later than this. Default: 50 ms. */
  readonly maxEventLoopDelay?: Duration.Input | undefined
  /** How many requests one caller may have in progress. `by` defaults to `"address"`. Default: no such limit. */
  readonly perCaller?: { readonly maxConcurrent: number; readonly by?: By<E, R> | undefined } | undefined
}

/** The caller releases `admission`, which holds the permit, once the response has been sent. */
export type OverloadGuard<E2, R2> = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>,
  admission: Admission
) => Effect.Effect<HttpServerResponse, E | E2, R | R2 | HttpServerRequest | Scope.Scope>

const fields = {
  maxEventLoopDelay: span,
  reserve: F.whole(0),
  perCaller: Schema.Struct({ maxConcurrent: F.whole(1), by: Schema.optional(byField) })
}

const describeCapacity = (refusal: ResilienceError): Problem =>
  refusal._tag === "BulkheadFull" && refusal.reason === "TenantAtCap" ? problems.tooManyAtOnce : problems.overloaded

const describeShare = (refusal: ResilienceError): Problem =>
  refusal._tag === "BulkheadFull" && refusal.reason === "TooManyKeys" ? problems.overloaded : problems.tooManyAtOnce

const limitTotal = (
  bulkhead: Bulkhead.Bulkhead,
  shares: CallerShares,
  maxLoopDelay: number
): OverloadGuard<never, never> => {
  const running = Adapter.inspect(bulkhead).find(bulkheadPattern)
  const loopDelay = new LoopDelay(maxLoopDelay)
  if (running) running.strained = loopDelay.isLate

  return (handler, admission) => {
    const start = (attempt: Adapter.Attempt): typeof handler => {
      if (!running?.settings.adaptive) return handler
      loopDelay.watch(attempt)
      // A handler that only computes ends before Node reads the next request, so the bulkhead would see one at a time however
      // many were waiting. Starting on the event loop's next turn lets it count, order and shed all that have arrived.
      return Effect.andThen(Effect.yieldNow, handler)
    }
    return admission.runShared(shares, start, describeCapacity)
  }
}

export const makeOverloadGuard = <E2, R2>({
  perCaller,
  maxEventLoopDelay,
  reserve,
  maxConcurrent = 1_000,
  ...options
}: GuardOptions<E2, R2> & { readonly name: string }): Effect.Effect<
  OverloadGuard<E2, R2>,
  InvalidPolicy,
  Scope.Scope
> =>
  Effect.gen(function* () {
    const own = yield* readOptions(options.name, { perCaller, maxEventLoopDelay, reserve }, fields)
    const bulkhead = yield* Bulkhead.make({ ...options, maxConcurrent })
    const shares = yield* CallerShares.make(bulkhead, own.reserve ?? (perCaller && 0))
    const total = limitTotal(bulkhead, shares, own.maxEventLoopDelay ?? 50)
    if (perCaller === undefined) return total

    const { by = "address", ...share } = perCaller
    const eachCaller = yield* Bulkhead.make({ ...share, name: `${options.name}-per-caller` })
    // The share comes first, so that one caller cannot fill the queue either.
    return (handler, admission) =>
      withCallerKey(by, (key) =>
        Effect.flatMap(Admission.untilSent(), (share) =>
          share.run(eachCaller, () => total(handler, admission), describeShare, { key })
        )
      )
  })
