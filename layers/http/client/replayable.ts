import type * as HttpBody from "effect/http/HttpBody"
import { isInMemory } from "./rules.ts"

const replayableStreams = new WeakSet<HttpBody.Stream>()

/**
 * Declares that a streamed body gives the same bytes each time its stream is run, so that its request may be repeated.
 * Any other stream is sent once at most, since a second run of it could be empty or start half way.
 *
 * ```ts
 * const body = Effect.map(HttpBody.file("report.csv"), ResilientClient.replayable)
 * ```
 */
export const replayable = (body: HttpBody.Stream): HttpBody.Stream => {
  replayableStreams.add(body)
  return body
}

export const isOneShot = (body: HttpBody.HttpBody): boolean =>
  body._tag === "Stream" ? !replayableStreams.has(body) : body._tag === "Raw" && !isInMemory(body.body)
