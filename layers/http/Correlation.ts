/** The id of the request being served. Logs carry it as `correlationId`, and resilient clients send it on. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { isCorrelationId } from "./WireHeaders.ts"

/** Yield it to read the current id. It is `undefined` outside a request and `withId`. */
export const Id: Context.Reference<string | undefined> = Context.Reference<string | undefined>(
  "effect-resilience/CorrelationId",
  { defaultValue: () => undefined }
)

/** A context in which `id`, which must be valid, is the current id and annotates every log line. */
export const addTo = <R>(context: Context.Context<R>, id: string): Context.Context<R> =>
  Context.add(Context.add(context, Id, id), References.CurrentLogAnnotations, {
    ...Context.get(context, References.CurrentLogAnnotations),
    correlationId: id
  })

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
      ? Effect.updateContext(self, (context: Context.Context<R>) => addTo(context, id))
      : Effect.die(new RangeError("A correlation id has 1 to 128 letters, digits and characters of _.:/+=@-"))
