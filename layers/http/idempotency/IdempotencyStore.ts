/** Where idempotency keys are kept. `layers/redis` and `layers/sql` have stores that several processes can share. */
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import { type MemoryOptions, makeMemoryStore } from "./memoryStore.ts"
import { IdempotencyStore, type Store } from "./Store.ts"

export type { MemoryOptions } from "./memoryStore.ts"
export { type Claim, IdempotencyStore, type Store, StoreUnavailable, type Verdict } from "./Store.ts"

/** The Layer for a store of your own. */
export const layer = <E, R>(
  make: Effect.Effect<Store, E, R>
): Layer.Layer<IdempotencyStore, E, Exclude<R, Scope.Scope>> => Layer.effect(IdempotencyStore, make)

/**
 * Keeps keys in this process, so a retry that reaches another replica, or comes after a restart, runs again. It suits
 * tests, and handlers whose own effects are only in memory.
 *
 * ```ts
 * Routes.pipe(Layer.provide(IdempotencyStore.layerMemory()))
 * ```
 */
export const layerMemory = (options?: MemoryOptions): Layer.Layer<IdempotencyStore, InvalidPolicy> =>
  layer(makeMemoryStore(options))
