import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Adapter from "../../../src/extend/Adapter.ts"
import * as Outcome from "../../../src/Outcome.ts"
import { redactQueries } from "../redactedQueries.ts"
import { Download } from "./Download.ts"
import { GuardedResponse } from "./GuardedResponse.ts"
import { supervise } from "./supervise.ts"
import type { Abort, Outgoing, Sending, Transport } from "./Transport.ts"
import { failedToConnect } from "./unsent.ts"

/**
 * The node:http transport stops its upload's fiber when the connection closes, and that can be all that it reports.
 * Our own interruption never reaches a failure handler, and `Effect.interrupt` names its fiber.
 */
const isStrayInterruption = (cause: Cause.Cause<unknown>): boolean =>
  Cause.hasInterruptsOnly(cause) && Cause.interruptors(cause).size === 0

const transportError = (
  request: HttpClientRequest,
  why: { readonly description?: string; readonly cause?: unknown }
): HttpClientError.HttpClientError =>
  new HttpClientError.HttpClientError({ reason: new HttpClientError.TransportError({ request, ...why }) })

/** An upgraded connection belongs to the caller, and must outlive the attempt. */
const uploadMayOutlastResponse = ({ body, headers }: HttpClientRequest): boolean =>
  body._tag !== "Empty" && body._tag !== "Uint8Array" && headers.upgrade === undefined

/**
 * One attempt at a request. Most end with their whole response in memory, and leave nothing behind. One whose body is
 * still arriving holds its attempt open.
 */
export class Transmission implements Outgoing {
  readonly attempt: Adapter.Attempt
  readonly uploadMayOutlastResponse: boolean
  readonly nextRequest: Effect.Effect<HttpClientRequest> = Effect.sync(() => {
    this.sends++
    return this.request
  })
  /** Its error, if that proves that the request never left. */
  unsent: unknown = undefined
  hold: Adapter.Hold | undefined = undefined
  private readonly request: HttpClientRequest
  private readonly idleTimeout: number | undefined
  private abort: Abort | undefined = undefined
  private response: HttpClientResponse | undefined = undefined
  private download: Download | undefined = undefined
  private sends = 0

  constructor(attempt: Adapter.Attempt, request: HttpClientRequest, idleTimeout: number | undefined) {
    this.attempt = attempt
    this.request = request
    this.idleTimeout = idleTimeout
    this.uploadMayOutlastResponse = uploadMayOutlastResponse(request)
  }

  /** Call it on the attempt's fiber, as the result is about to run. */
  send(transport: Transport): Sending {
    const fiber = Fiber.getCurrent() as Adapter.AnyFiber
    const { context } = fiber
    const answered = Effect.matchCauseEffect(transport(this), {
      onSuccess: (response) => (response.status === 101 ? Effect.succeed(response) : this.guard(response)),
      onFailure: (cause) => this.failed(cause)
    })
    // This is `updateContext` with no frame of its own.
    fiber.setContext(redactQueries(context))
    return Effect.onExitPrimitive(answered, (exit) => {
      fiber.setContext(context)
      return this.ended(exit)
    })
  }

  abortWith(abort: Abort): void {
    this.abort = abort
  }

  /** The call is over, and its caller gets `kept`. */
  handOver(kept: HttpClientResponse | undefined): Effect.Effect<void> {
    const { hold, download } = this
    if (hold === undefined || hold.closed) return Effect.void
    return download && this.response === kept ? supervise(download, this.attempt, this.idleTimeout) : hold.close()
  }

  private guard(source: HttpClientResponse): Effect.Effect<HttpClientResponse> {
    this.download = new Download(source, Fiber.getCurrent() as Adapter.AnyFiber, this.idleTimeout !== undefined)
    this.response = new GuardedResponse(source, this.download)
    // A resilient client inside this one may have spent its retries on the response.
    const report = source instanceof GuardedResponse && Adapter.reportOfExit(Exit.succeed(source))
    if (report) Adapter.shareReport(report, this.response, Context.empty())
    // Most bodies are here already. Taking them now frees the permit before the caller goes on, even if it never reads.
    return this.download.catchUp(Effect.succeed(this.response))
  }

  private failed(cause: Cause.Cause<unknown>): Sending {
    if (isStrayInterruption(cause))
      return Effect.fail(transportError(this.request, { description: "the connection closed" }))
    const error = Cause.squash(cause)
    if (!HttpClientError.isHttpClientError(error)) {
      // The node:http transport throws for a header or a URL that it cannot send, where the others fail.
      const unbuilt = Cause.hasDies(cause) && error instanceof TypeError && Outcome.ofError(error) === "ignored"
      return unbuilt ? Effect.fail(transportError(this.request, { cause: error })) : Effect.failCause(cause)
    }
    if (this.sends === 1 && failedToConnect(this.request, error, this.attempt.context)) this.unsent = error
    const { reason } = error
    if (reason._tag !== "StatusCodeError") return Effect.failCause(cause)
    return Effect.flatMap(this.guard(reason.response), (response) => {
      // In place, since a copy would lose what Effect knows of the error's URL that must be redacted.
      Object.assign(reason, { response })
      return Effect.failCause(cause)
    })
  }

  private ended(exit: Adapter.AnyExit): Effect.Effect<void> | undefined {
    const { download } = this
    if (download === undefined || download.complete || Exit.hasInterrupts(exit)) return this.disconnect(exit)
    this.hold = this.attempt.hold((exit) => this.disconnect(exit) ?? Effect.void)
    return undefined
  }

  private disconnect(exit: Adapter.AnyExit): Effect.Effect<void> | undefined {
    const { download, abort } = this
    if (download?.complete) return this.uploadMayOutlastResponse ? abort?.(exit) : undefined
    return Effect.andThen(download?.abandon ?? Effect.void, abort?.(exit) ?? Effect.void)
  }
}
