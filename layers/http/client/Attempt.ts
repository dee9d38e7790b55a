import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as HttpClient from "effect/http/HttpClient"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Scope from "effect/Scope"
import type { AnyExit, AnyFiber, Call } from "../../../src/engine/Call.ts"
import { responseReports } from "../../../src/internal/retryReport.ts"
import { redactQueries } from "../redactedQueries.ts"
import { Download } from "./Download.ts"
import { GuardedResponse } from "./GuardedResponse.ts"
import { holdsOneRequest } from "./requestScope.ts"
import { failedToConnect } from "./unsent.ts"

export type AnyClient = HttpClient.HttpClient.With<unknown, unknown>
export type Sending = Effect.Effect<HttpClientResponse, unknown, unknown>
export type ReleasePermit = () => Effect.Effect<void> | undefined

/**
 * The node:http transport stops its upload's fiber when the connection closes, and that can be all that it reports.
 * Our own interruption never reaches a failure handler, and `Effect.interrupt` names its fiber.
 */
const isStrayInterruption = (cause: Cause.Cause<unknown>): boolean =>
  Cause.hasInterruptsOnly(cause) && Cause.interruptors(cause).size === 0

const connectionClosed = (request: HttpClientRequest): HttpClientError.HttpClientError =>
  new HttpClientError.HttpClientError({
    reason: new HttpClientError.TransportError({ request, description: "the connection closed" })
  })

/**
 * One sending of a request. Most end with their whole response in memory, and leave nothing behind. One whose body is
 * still arriving keeps its connection and its permit, in `rest`.
 */
export class Attempt {
  readonly call: Call
  response: HttpClientResponse | undefined = undefined
  download: Download | undefined = undefined
  /** Its error, if that proves that the request never left. */
  unsent: unknown = undefined
  rest: Scope.Closeable | undefined = undefined
  /** Closing it aborts the request. */
  private readonly connection = Scope.makeUnsafe()
  private readonly watchesSilence: boolean
  private releasePermit: ReleasePermit | undefined = undefined

  constructor(call: Call, watchesSilence: boolean) {
    this.call = call
    this.watchesSilence = watchesSilence
  }

  /** The client must abort its request when the Scope closes. */
  send(client: AnyClient, request: HttpClientRequest, fiber: AnyFiber): Sending {
    const sending = Effect.updateContext(
      client.postprocess(Effect.succeed(request)),
      (context: Context.Context<unknown>) => Context.add(redactQueries(context), Scope.Scope, this.connection)
    )
    const answered = Effect.matchCauseEffect(sending, {
      onSuccess: (response) => (response.status === 101 ? Effect.succeed(response) : this.guard(response, fiber)),
      onFailure: (cause) => this.failed(request, cause, fiber)
    })
    return Effect.onExitPrimitive(answered, (exit) => this.ended(request, exit))
  }

  /** Whether it needs its permit for longer. */
  takePermit(releasePermit: ReleasePermit): boolean {
    if (this.rest?.state._tag !== "Open") return false
    this.releasePermit = releasePermit
    return true
  }

  private guard(source: HttpClientResponse, fiber: AnyFiber): Effect.Effect<HttpClientResponse> {
    this.download = new Download(source, fiber, this.watchesSilence)
    this.response = new GuardedResponse(source, this.download)
    // A resilient client inside this one may have spent its retries on the response.
    const report = source instanceof GuardedResponse ? responseReports.get(source) : undefined
    if (report) responseReports.set(this.response, report)
    // Most bodies are here already. Taking them now frees the permit before the caller goes on, whether or not it reads.
    return this.download.catchUp(Effect.succeed(this.response))
  }

  private failed(request: HttpClientRequest, cause: Cause.Cause<unknown>, fiber: AnyFiber): Sending {
    if (isStrayInterruption(cause)) return Effect.fail(connectionClosed(request))
    const error = Cause.squash(cause)
    if (!HttpClientError.isHttpClientError(error)) return Effect.failCause(cause)
    if (holdsOneRequest(this.connection) && failedToConnect(request, error, fiber.context)) this.unsent = error
    const { reason } = error
    if (reason._tag !== "StatusCodeError") return Effect.failCause(cause)
    return Effect.flatMap(this.guard(reason.response, fiber), (response) => {
      // In place, since a copy would lose what Effect knows of the error's URL that must be redacted.
      Object.assign(reason, { response })
      return Effect.failCause(cause)
    })
  }

  private ended(request: HttpClientRequest, exit: AnyExit): Effect.Effect<void> | undefined {
    if (this.isOver(request)) return undefined
    if (this.download === undefined || Exit.hasInterrupts(exit)) return this.disconnect(request, exit)
    // The policy closes an attempt's scope when it sets the attempt aside, for a retry or for a hedge that won.
    this.rest = this.call.attemptScope = Scope.makeUnsafe()
    const release = Effect.suspend(() => this.releasePermit?.() ?? Effect.void)
    return Scope.addFinalizerExit(this.rest, (exit) => Effect.ensuring(this.disconnect(request, exit), release))
  }

  /** Whether nothing is left to abort. It is worth knowing: an abort costs more than the rest of the policy together. */
  private isOver({ body }: HttpClientRequest): boolean {
    const uploaded = body._tag === "Empty" || body._tag === "Uint8Array"
    return uploaded && this.download?.complete === true && holdsOneRequest(this.connection)
  }

  private disconnect(request: HttpClientRequest, exit: AnyExit): Effect.Effect<void> {
    if (this.isOver(request)) return Effect.void
    return Effect.andThen(this.download?.abandon ?? Effect.void, Scope.close(this.connection, exit))
  }
}
