/** Bounds how many calls run at once, so that one slow dependency cannot take everything. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { BulkheadFull, InvalidPolicy } from "./Errors.ts"
import { Compartment } from "./internal/bulkhead/Compartment.ts"
import { type Controls, controlsOf } from "./internal/bulkhead/controls.ts"
import { buildStandalone } from "./internal/engine/build.ts"
import { withEngine } from "./internal/engine/handle.ts"
import { type Protector, protectorOf } from "./internal/engine/protectors.ts"
import { makeService, type OptionsOr, type PatternClass } from "./internal/engine/service.ts"
import type { BulkheadOptions, CallOptions, InstanceOptions } from "./internal/options/types.ts"

export type { BulkheadSnapshot as Snapshot, Controls } from "./internal/bulkhead/controls.ts"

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
  Effect.map(buildStandalone("Bulkhead", "bulkhead", { bulkhead: Compartment }, options), (engine) =>
    withEngine(engine, { ...protectorOf<BulkheadFull>(engine), ...controlsOf(engine.patterns.bulkhead as Compartment) })
  )

/** `make`, as a service with a Layer. */
export const Service: <Self>() => <const Name extends string, E = never, R = never>(
  name: Name,
  options?: OptionsOr<Omit<Options, "name">, E, R>
) => PatternClass<Self, Name, Bulkhead, PerCall, BulkheadFull, E, R> = makeService(make)
