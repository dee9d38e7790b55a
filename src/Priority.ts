/** How much work matters. When there is not room for everything, the lowest priority is shed first. */
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import { badPriority, CurrentCaller, type Priority, priorities } from "./internal/caller.ts"

export type { Priority }

/** Highest first. */
export const all: typeof priorities = priorities

/**
 * Gives every protected call inside the effect this priority, on child fibers too. The default is `"normal"`.
 *
 * ```ts
 * rebuildIndex.pipe(Priority.set("low"))
 * ```
 */
export const set: {
  (priority: Priority): <A, E, R>(self: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  <A, E, R>(self: Effect.Effect<A, E, R>, priority: Priority): Effect.Effect<A, E, R>
} = dual(
  2,
  <A, E, R>(self: Effect.Effect<A, E, R>, priority: Priority) =>
    badPriority("Priority.set", priority) ??
    Effect.updateService(self, CurrentCaller, ({ tenant }) => ({ priority, tenant }))
)

export const current: Effect.Effect<Priority> = CurrentCaller.useSync(({ priority }) => priority)
