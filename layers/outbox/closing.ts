// PersistedQueue settles a message in a finalizer, and goes on trying for a whole lease if the database is away. Nobody
// need wait for that: a message that is never settled goes again when its lease is over.
import * as Effect from "effect/Effect"
import type * as PersistedQueue from "effect/persistence/PersistedQueue"
import * as Scope from "effect/Scope"
import { within } from "../internal/within.ts"

type Store = PersistedQueue.PersistedQueueStore["Service"]

const gaveUp = "OutboxStore: the database gave no answer, so a message that was taken may go again after its lease"

/** The effect's finalizers run to their end, but the scope waits only so long for them. */
export const closingWithin =
  (millis: number) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R | Scope.Scope> =>
    Effect.flatMap(
      Effect.acquireRelease(Scope.make(), (scope, exit) =>
        Effect.uninterruptible(Scope.close(scope, exit)).pipe(
          within(millis, (timeout) => timeout),
          Effect.catch(() => Effect.logWarning(gaveUp))
        )
      ),
      (scope) => Scope.provide(effect, scope)
    )

export const settlingWithin = (millis: number, store: Store): Store => ({
  ...store,
  take: (options) => closingWithin(millis)(store.take(options))
})
