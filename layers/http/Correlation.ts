/** The id of the request being served. Logs carry it as `correlationId`, and resilient clients send it on. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { addCorrelationId } from "./correlationContext.ts"
import { isCorrelationId } from "./WireHeaders.ts"

export { Id } from "./correlationContext.ts"

/**
 * Gives an id to work that no request started. An id that is unfit for a header is a defect.
 *
 * @example
 * handle(message).pipe(Correlation.withId(message.id))
 */
export const withId =
  (id: string) =>
  <A, E, R>(self: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    isCorrelationId(id)
      ? Effect.updateContext(self, (context: Context.Context<R>) => addCorrelationId(context, id))
      : Effect.die(new RangeError("A correlation id has 1 to 128 letters, digits and characters of _.:/+=@-"))
