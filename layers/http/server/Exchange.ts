import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Scope from "effect/Scope"
import { DeadlineExceeded } from "../../../src/Errors.ts"
import { type Report, ReportListener } from "../../../src/extend/Adapter.ts"
import { addCorrelationId } from "../correlationContext.ts"
import { CurrentRetryNote, type RetryNote } from "../spentRetries.ts"
import { readCorrelationId } from "../WireHeaders.ts"
import { Admission } from "./Admission.ts"
import type { Connection } from "./Connections.ts"
import { disconnect } from "./disconnect.ts"
import type { InFlight, Lifecycle } from "./Lifecycle.ts"
import { mayHaveBody, withBodyLimit } from "./requestBody.ts"
import { Upload } from "./Upload.ts"

/** One request and its response, as the server's middleware sees them. */
export class Exchange implements RetryNote, InFlight {
  readonly correlationId: string
  readonly lifecycle: Lifecycle
  /** Closes once the response has been sent, or the client has left. */
  readonly scope: Scope.Scope
  spent = false
  index = 0
  /** Holds the server-wide guard's permit. */
  readonly admission: Admission = new Admission()
  private readonly request: HttpServerRequest
  private readonly connection: Connection
  /** Its number among the requests of its connection. */
  private readonly position: number
  private upload: Upload | undefined = undefined
  private uploadStalled = false
  private readonly fiber: Fiber.Fiber<unknown, unknown>

  /** The current request's. It is kept under the retry note's key, since each key in the context costs every request time. */
  static of(context: Context.Context<never>): Exchange | undefined {
    const note = Context.get(context, CurrentRetryNote)
    return note instanceof Exchange ? note : undefined
  }

  constructor(request: HttpServerRequest, lifecycle: Lifecycle, fiber: Fiber.Fiber<unknown, unknown>) {
    this.correlationId = readCorrelationId(request.headers) ?? crypto.randomUUID()
    this.connection = lifecycle.connections.of(request)
    this.position = ++this.connection.requests
    this.request = request
    this.lifecycle = lifecycle
    this.fiber = fiber
    this.scope = Context.getUnsafe(fiber.context, Scope.Scope)
  }

  addTo(context: Context.Context<never>): Context.Context<never> {
    const noted = Context.add(addCorrelationId(context, this.correlationId), CurrentRetryNote, this)
    return Context.add(noted, ReportListener, this.onRetryStopped)
  }

  /** Whether it must be refused: the server is draining, or its response could never be sent. */
  get mustBeRefused(): boolean {
    return this.lifecycle.phase === "Draining" || this.connection.closing
  }

  /**
   * Whether the response is to say `Connection: close`. It does from the start of a shutdown, so that no client is about
   * to reuse a connection as the server closes it, but not if a later request on that connection awaits its response.
   */
  endConnection(): boolean {
    const ends =
      (this.lifecycle.phase !== "Serving" || this.uploadStalled) && this.position === this.connection.requests
    if (ends) this.connection.closing = true
    return ends
  }

  /** Makes a shutdown wait for the response, and gives the permit back once that has been sent. */
  track(): Effect.Effect<void> {
    this.lifecycle.enter(this)
    return Scope.addFinalizerExit(this.scope, () => {
      this.upload?.stop()
      this.lifecycle.leave(this)
      return this.admission.releaseAfter(this.request)
    })
  }

  /** Puts the request's body under these limits, for all that runs on the request's fiber from now on. */
  limitBody(maxBytes: number, idleMillis: number): void {
    const { request, fiber } = this
    if (!mayHaveBody(request)) return
    fiber.setContext(Context.add(fiber.context, HttpServerRequest, withBodyLimit(request, maxBytes)))
    this.upload = Upload.of(request, idleMillis, () => {
      this.uploadStalled = true
      fiber.interruptUnsafe()
    })
  }

  /** Whether this failure is the client's doing: its upload stalled, or was still awaited when the deadline passed. */
  failedForUpload(cause: Cause.Cause<unknown>): boolean {
    this.uploadStalled ||= this.upload?.awaitsClient === true && Cause.squash(cause) instanceof DeadlineExceeded
    return this.uploadStalled
  }

  abort(): Effect.Effect<void> {
    return disconnect(this.fiber, this.scope)
  }

  /** Gives the server-wide guard's permit back early, for a long response that has a cap of its own. */
  leaveGuard(): Effect.Effect<void> {
    return Effect.uninterruptible(Effect.suspend(() => this.admission.release()))
  }

  private readonly onRetryStopped = (report: Report): void => {
    if (report.spent) this.spent = true
  }
}
