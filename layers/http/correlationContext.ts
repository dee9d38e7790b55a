import * as Context from "effect/Context"
import * as References from "effect/References"

/** Yield it to read the current id. It is `undefined` outside a request and `withId`. */
export const Id: Context.Reference<string | undefined> = Context.Reference<string | undefined>(
  "effect-resilience/CorrelationId",
  { defaultValue: () => undefined }
)

/** A context in which `id`, which must be valid, is the current id and annotates every log line. */
export const addCorrelationId = <R>(context: Context.Context<R>, id: string): Context.Context<R> =>
  Context.add(Context.add(context, Id, id), References.CurrentLogAnnotations, {
    ...Context.get(context, References.CurrentLogAnnotations),
    correlationId: id
  })
