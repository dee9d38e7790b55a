// The overload guard, as both `Guard` and the server-wide middleware use it.
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Bulkhead from "../../../src/Bulkhead.ts"
import type { InvalidPolicy, ResilienceError } from "../../../src/Errors.ts"
import type { Compartment } from "../../../src/internal/bulkhead/Compartment.ts"
import { engineOf } from "../../../src/internal/engine/handle.ts"
import * as F from "../../../src/internal/options/fields.ts"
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
  /** An adaptive limit falls for as long as timers run later than this. Default: 50 ms. */
  readonly maxEventLoopDelay?: Duration.Input | undefined
  /** How many requests one caller may have in progress. `by` defaults to `"address"`. Default: no such limit. */
  readonly perCaller?: { readonly maxConcurrent: number; readonly by?: By<E, R> | undefined } | undefined
}

/** The caller releases `admission`, which holds the permit, once the response has been sent. */
export type Gate<E2, R2> = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>,
  admission: Admission
) => Effect.Effect<HttpServerResponse, E | E2, R | R2 | HttpServerRequest | Scope.Scope>

const fields = {
  maxEventLoopDelay: span,
  perCaller: Schema.Struct({ maxConcurrent: F.whole(1), by: Schema.optional(byField) })
}

const describeCapacity = (refusal: ResilienceError): Problem =>
  refusal._tag === "BulkheadFull" && refusal.reason === "TenantAtCap" ? problems.tooManyAtOnce : problems.overloaded

const describeShare = (refusal: ResilienceError): Problem =>
  refusal._tag === "BulkheadFull" && refusal.reason === "TooManyKeys" ? problems.overloaded : problems.tooManyAtOnce

const capacityGate = (bulkhead: Bulkhead.Bulkhead, maxLoopDelay: number): Gate<never, never> => {
  const engine = engineOf(bulkhead)
  const compartment = engine.patterns.bulkhead as Compartment
  const loopDelay = new LoopDelay(maxLoopDelay)
  compartment.strained = loopDelay.isStrained

  // Handlers that only compute would each end before the next request was read: one in flight, however long the queue
  // in the kernel. Waiting for the loop's next turn lets all that have arrived be counted, ordered and shed.
  const nextTurn = Effect.withFiber((fiber) => {
    loopDelay.watch(fiber.getRef(Clock.Clock), fiber)
    return Effect.yieldNow
  })

  return (handler, admission) =>
    admission.run(engine, compartment.settings.adaptive ? Effect.andThen(nextTurn, handler) : handler, describeCapacity)
}

export const makeGate = <E2, R2>({
  perCaller,
  maxEventLoopDelay,
  maxConcurrent = 1_000,
  ...options
}: GuardOptions<E2, R2> & { readonly name: string }): Effect.Effect<Gate<E2, R2>, InvalidPolicy, Scope.Scope> =>
  Effect.gen(function* () {
    const own = yield* readOptions(options.name, { perCaller, maxEventLoopDelay }, fields)
    const gate = capacityGate(yield* Bulkhead.make({ ...options, maxConcurrent }), own.maxEventLoopDelay ?? 50)
    if (perCaller === undefined) return gate

    const { by = "address", ...share } = perCaller
    const shares = engineOf(yield* Bulkhead.make({ ...share, name: `${options.name}-per-caller` }))
    // The share comes first, so that one caller cannot fill the queue either.
    return (handler, admission) =>
      withCallerKey(by, (key) =>
        Effect.flatMap(Admission.untilSent(key), (share) => share.run(shares, gate(handler, admission), describeShare))
      )
  })
