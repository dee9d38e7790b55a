// Storing a message must not end with its caller, who may disconnect or time out at any moment.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { OutboxError } from "./errors.ts"

/** An interrupted caller waits this long, which is enough for a healthy database. */
const waitOnInterrupt = "100 millis"

/** Nobody else will send the message again, so a failover or a long lock is waited out. */
const retries = Schedule.while(Schedule.spaced("500 millis"), ({ elapsed }) => elapsed < 60_000)

export interface Store<A> {
  readonly join: Effect.Effect<A, OutboxError>
  /** For a caller who has been interrupted. The store is then tried again if the database is away. */
  readonly abandon: Effect.Effect<void>
}

/** Starts `store` in `scope`, whose closing waits for a try that is under way. `onLost` hears what no caller can. */
export const startStoring = <A>(
  store: Effect.Effect<A, OutboxError>,
  scope: Scope.Scope,
  onLost: (error: OutboxError) => Effect.Effect<void>
): Effect.Effect<Store<A>> =>
  Effect.suspend(() => {
    let abandoned = false
    let failure: OutboxError | undefined
    const storing = store.pipe(
      Effect.tapError((error) => Effect.sync(() => (failure = error))),
      Effect.tap(() => Effect.sync(() => (failure = undefined))),
      Effect.uninterruptible,
      Effect.retry({ while: (error) => abandoned && error._tag === "OutboxUnavailable", schedule: retries }),
      Effect.ensuring(Effect.suspend(() => (abandoned && failure ? onLost(failure) : Effect.void)))
    )
    return Effect.map(Effect.forkIn(storing, scope, { startImmediately: true }), (fiber) => {
      const abandon = Effect.suspend(() => {
        abandoned = true
        // It can fail before its first suspension, as on a full SQLite outbox.
        if (fiber.pollUnsafe() && failure) return onLost(failure)
        return Effect.asVoid(Effect.timeoutOption(Fiber.await(fiber), waitOnInterrupt))
      })
      return { join: Fiber.join(fiber), abandon }
    })
  })
