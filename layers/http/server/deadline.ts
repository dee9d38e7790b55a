import type * as Effect from "effect/Effect"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import type { DeadlineExceeded } from "../../../src/Errors.ts"
import { exceeded, limitTime } from "../../../src/internal/time/limit.ts"

const isStreamed = ({ body }: HttpServerResponse): boolean => body._tag === "Stream" || body._tag === "Raw"

/**
 * `Deadline.within`, but lifted when the handler returns a streamed body. That body often runs in the handler's context,
 * as all of `HttpApi`'s do, or passes on a download that the handler began.
 */
export const withinDeadline = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>,
  millis: number
): Effect.Effect<HttpServerResponse, E | DeadlineExceeded, R> =>
  limitTime(handler, "DeadlineExceeded", (now) => now + millis, exceeded, isStreamed)
