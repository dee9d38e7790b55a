import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type * as HttpClient from "effect/http/HttpClient"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Scope from "effect/Scope"
import type { Call } from "../../../src/internal/engine/Call.ts"
import { Download } from "./Download.ts"
import { GuardedResponse } from "./GuardedResponse.ts"
import { sentOnce, wasNeverSent } from "./unsent.ts"

type AnyFiber = Fiber.Fiber<unknown, unknown>

export type AnyClient = HttpClient.HttpClient.With<unknown, unknown>
export type Sending = Effect.Effect<HttpClientResponse, unknown, unknown>

/** One sending of a request. It holds its connection until the scope that the policy gave it closes. */
export class Attempt {
  readonly call: Call
  readonly scope: Scope.Scope
  response: HttpClientResponse | undefined = undefined
  download: Download | undefined = undefined
  /** Its error, if that proves that the request never left. */
  unsent: unknown = undefined
  /** Closing it aborts the request. */
  private readonly connection = Scope.makeUnsafe()

  constructor(call: Call) {
    this.call = call
    this.scope = call.attemptScope as Scope.Scope
  }

  send(client: AnyClient, request: HttpClientRequest, fiber: AnyFiber): Sending {
    const sending = Scope.provide(client.postprocess(Effect.succeed(request)), this.connection)
    const answered = Effect.matchCauseEffect(sending, {
      onSuccess: (response) => (response.status === 101 ? Effect.succeed(response) : this.guard(response, fiber)),
      onFailure: (cause) => this.failed(cause, fiber)
    })
    return Effect.onExitPrimitive(answered, () =>
      this.isOver(request) ? undefined : Scope.addFinalizerExit(this.scope, (exit) => this.disconnect(request, exit))
    )
  }

  private guard(source: HttpClientResponse, fiber: AnyFiber): Effect.Effect<HttpClientResponse> {
    this.download = new Download(source, fiber)
    this.response = new GuardedResponse(source, this.download)
    // Most bodies are here already. Taking them now frees the permit before the caller goes on, whether or not it reads.
    return Effect.as(this.download.catchUp, this.response)
  }

  private failed(cause: Cause.Cause<unknown>, fiber: AnyFiber): Sending {
    const error = Cause.squash(cause)
    if (!HttpClientError.isHttpClientError(error)) return Effect.failCause(cause)
    if (wasNeverSent(error, this.connection, fiber.context)) this.unsent = error
    const { reason } = error
    if (reason._tag !== "StatusCodeError") return Effect.failCause(cause)
    return Effect.flatMap(this.guard(reason.response, fiber), (response) => {
      // In place, since a copy would lose what Effect knows of the error's URL that must be redacted.
      Object.assign(reason, { response })
      return Effect.failCause(cause)
    })
  }

  /** Whether nothing is left to abort. It is worth knowing: an abort costs more than the rest of the policy together. */
  private isOver({ body }: HttpClientRequest): boolean {
    const ending = this.download?.ending
    const uploaded = body._tag === "Empty" || body._tag === "Uint8Array"
    return uploaded && ending !== undefined && Exit.isSuccess(ending) && sentOnce(this.connection)
  }

  private disconnect(request: HttpClientRequest, exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> {
    if (this.isOver(request)) return Effect.void
    return Effect.andThen(this.download?.abandon ?? Effect.void, Scope.close(this.connection, exit))
  }
}
