import * as Effect from "effect/Effect"
import type * as HttpApiEndpoint from "effect/http-api/HttpApiEndpoint"
import { HttpApiSchemaError } from "effect/http-api/HttpApiError"
import { allowRetry } from "./allowRetry.ts"

const requestParts: ReadonlySet<HttpApiSchemaError["kind"]> = new Set(["Params", "Headers", "Query", "Payload"])

/** A streamed payload is decoded as the handler reads it, so its errors can come after the handler's writes. */
const decodesBeforeHandler = ({ payload }: HttpApiEndpoint.Top): boolean =>
  [...payload.values()].every(({ encoding }) => encoding._tag !== "Stream")

/** Frees the key of a request that `HttpApi` could not decode, where that proves that its handler never started. */
export const allowRetryIfUndecoded = <A, E, R>(
  handler: Effect.Effect<A, E, R>,
  endpoint: HttpApiEndpoint.Top
): Effect.Effect<A, E, R> =>
  Effect.tapError(handler, (error) =>
    HttpApiSchemaError.is(error) && requestParts.has(error.kind) && decodesBeforeHandler(endpoint)
      ? allowRetry
      : Effect.void
  )
