import type * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Scope from "effect/Scope"
import type * as Adapter from "../../../src/extend/Adapter.ts"

export type Sending = Effect.Effect<HttpClientResponse, unknown, unknown>

export type Abort = (exit: Adapter.AnyExit) => Effect.Effect<void>

/** One attempt, as its transport sees it. */
export interface Outgoing {
  /** A transport that makes retries of its own runs this for each. */
  readonly nextRequest: Effect.Effect<HttpClientRequest>
  readonly uploadMayOutlastResponse: boolean
  /** For a request that would run on after an interruption of its sending, or of the read of its body. */
  abortWith(abort: Abort): void
}

/** Sends the request of one attempt. */
export type Transport = (outgoing: Outgoing) => Sending

export const overClient = (client: HttpClient.HttpClient.With<unknown, unknown>): Transport => {
  const scoped = HttpClient.withScope(client)
  return (outgoing) => {
    if (!outgoing.uploadMayOutlastResponse) return client.postprocess(outgoing.nextRequest)
    const upload = Scope.makeUnsafe()
    outgoing.abortWith((exit) => Scope.close(upload, exit))
    return Scope.provide(scoped.postprocess(outgoing.nextRequest), upload)
  }
}
