// A store's Layer that is merged beside the middleware, and not provided to it, would leave keys in memory without a
// sign, and each replica would run them once. The two cannot see each other through their contexts, so both report here.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { IdempotencyStore, type Store } from "./Store.ts"

const alive = { chosen: 0, defaulted: 0 }

const missed =
  "An idempotency store was built, but an Idempotency middleware was not given it and would keep its keys in memory. " +
  "Give the store to the routes with Layer.provide. If memory is meant, provide IdempotencyStore.layerMemory() to them."

export const report = (kind: keyof typeof alive): Effect.Effect<void, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.sync(() => alive[kind]++),
    () => Effect.sync(() => alive[kind]--)
  ).pipe(Effect.flatMap(() => (alive.chosen > 0 && alive.defaulted > 0 ? Effect.die(new Error(missed)) : Effect.void)))

/** The Layer for a store. It dies if a middleware in this process misses it and falls back to the default. */
export const layer = <E, R>(
  make: Effect.Effect<Store, E, R>
): Layer.Layer<IdempotencyStore, E, Exclude<R, Scope.Scope>> =>
  Layer.effect(IdempotencyStore, Effect.andThen(report("chosen"), make))
