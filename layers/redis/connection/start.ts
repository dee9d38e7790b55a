import * as Effect from "effect/Effect"

/** How long a program waits at its start for a Redis that does not answer. */
export const longestStartMillis = 1_000

const steps = 10

/**
 * Waits for `ready`, or gives up after `millis`. The time passes in steps: a program that is starting blocks its event
 * loop to load code, and one long turn then uses up one step and not the whole wait.
 */
export const waitAtStart = <E>(ready: Effect.Effect<void, E>, millis: number): Effect.Effect<void, E> =>
  Effect.replicateEffect(Effect.timeoutOption(ready, millis / steps), steps, { discard: true })
