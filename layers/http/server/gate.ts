// The overload guard, as both `Guard` and the server-wide middleware use it.
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Bulkhead from "../../../src/Bulkhead.ts"
import type { InvalidPolicy, ResilienceError } from "../../../src/Errors.ts"
import type { AdapterOptions } from "../../../src/internal/engine/Call.ts"
import { engineOf } from "../../../src/internal/engine/handle.ts"
import * as F from "../../../src/internal/options/fields.ts"
import type { Problem } from "../Problem.ts"
import { admitUntilSent } from "./admit.ts"
import { type By, byField, withCallerKey } from "./callers.ts"
import { checkOptions } from "./checkOptions.ts"
import * as problems from "./problems.ts"

export interface GuardOptions<E = never, R = never>
  extends Omit<Bulkhead.Options, "maxConcurrent" | "perKey" | "maxKeys"> {
  /** Default: 1,000. */
  readonly maxConcurrent?: Bulkhead.Options["maxConcurrent"]
  /** How many of them one caller may have. `by` defaults to `"address"`. Default: no such limit. */
  readonly perCaller?: { readonly maxConcurrent: number; readonly by?: By<E, R> | undefined } | undefined
}

export type Gate<E2, R2> = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>,
  options: AdapterOptions
) => Effect.Effect<HttpServerResponse, E | E2, R | R2 | HttpServerRequest>

const OwnOptions = Schema.Struct({
  perCaller: Schema.optionalKey(Schema.Struct({ maxConcurrent: F.whole(1), by: Schema.optionalKey(byField) }))
})

const describeShare = (refusal: ResilienceError): Problem =>
  refusal._tag === "BulkheadFull" && refusal.reason === "TooManyKeys" ? problems.overloaded : problems.tooManyAtOnce

export const makeGate = <E2, R2>({
  perCaller,
  maxConcurrent = 1_000,
  ...options
}: GuardOptions<E2, R2> & { readonly name: string }): Effect.Effect<Gate<E2, R2>, InvalidPolicy, Scope.Scope> =>
  Effect.gen(function* () {
    yield* checkOptions(options.name, OwnOptions, { perCaller })
    const capacity = engineOf(yield* Bulkhead.make({ ...options, maxConcurrent }))
    const gate: Gate<never, never> = (handler, options) => admitUntilSent(capacity, handler, options)
    if (perCaller === undefined) return gate

    const { by = "address", ...share } = perCaller
    const shares = engineOf(yield* Bulkhead.make({ ...share, name: `${options.name}-per-caller` }))
    // The share comes first, so that one caller cannot fill the queue either.
    return (handler, options) =>
      withCallerKey(by, (key) => admitUntilSent(shares, gate(handler, options), { key }, describeShare))
  })
