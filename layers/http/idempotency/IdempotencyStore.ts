/** Where idempotency keys are kept. `layers/redis` and `layers/sql` have stores that several processes can share. */
import type * as Layer from "effect/Layer"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import { type MemoryOptions, makeMemoryStore } from "./memoryStore.ts"
import type { IdempotencyStore } from "./Store.ts"
import { layer } from "./wiring.ts"

export type { MemoryOptions } from "./memoryStore.ts"
export { type Claim, IdempotencyStore, type Store, StoreUnavailable, type Verdict } from "./Store.ts"
export { layer } from "./wiring.ts"

/**
 * The default store, for when its bounds need changing. Its keys end with the process. When it is full it refuses new
 * keys, and keeps every one that has not expired.
 *
 * ```ts
 * Routes.pipe(Layer.provide(IdempotencyStore.layerMemory({ maxKeys: 500_000 })))
 * ```
 */
export const layerMemory = (options?: MemoryOptions): Layer.Layer<IdempotencyStore, InvalidPolicy> =>
  layer(makeMemoryStore(options))
