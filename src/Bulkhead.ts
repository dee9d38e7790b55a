/** Bounds how many calls run at once, so that one slow dependency cannot take everything. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { BulkheadFull, InvalidPolicy } from "./Errors.ts"
import type { CallOptions } from "./extend/contract.ts"
import type { InstanceOptions } from "./internal/options/policy.ts"
import { makeService, type OptionsOr, type PatternClass } from "./internal/service.ts"
import { makeStandalone, type Protector } from "./internal/standalone.ts"
import { type Controls, controlsOf } from "./patterns/bulkhead/controls.ts"
import { bulkhead } from "./patterns/bulkhead/index.ts"
import type { BulkheadOptions } from "./patterns/bulkhead/options.ts"

export type { BulkheadSnapshot as Snapshot } from "./patterns/bulkhead/Bulkhead.ts"
export type { Controls }

export interface Options extends BulkheadOptions, InstanceOptions {}

type PerCall = Pick<CallOptions, "key" | "priority" | "tenant">

export interface Bulkhead extends Protector<PerCall, BulkheadFull>, Controls {}

/**
 * A bulkhead to use alone, or to share among policies as their `bulkhead`.
 *
 * ```ts
 * const pool = yield* Bulkhead.make({ maxConcurrent: 10, maxWait: "50 millis" })
 * yield* pool.protect(query)
 * ```
 */
export const make = (options: Options = {}): Effect.Effect<Bulkhead, InvalidPolicy, Scope.Scope> =>
  Effect.map(makeStandalone("Bulkhead", [bulkhead], options), ([protector, running]) => ({
    ...protector,
    ...controlsOf(running)
  }))

/** `make`, as a service with a Layer. */
export const Service: <Self>() => <const Name extends string, E = never, R = never>(
  name: Name,
  options?: OptionsOr<Omit<Options, "name">, E, R>
) => PatternClass<Self, Name, Bulkhead, PerCall, BulkheadFull, E, R> = makeService(make)
