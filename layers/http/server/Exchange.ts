import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Scope from "effect/Scope"
import * as Deadline from "../../../src/Deadline.ts"
import { DeadlineExceeded } from "../../../src/Errors.ts"
import { type Report, ReportListener } from "../../../src/extend/Adapter.ts"
import { addCorrelationId } from "../correlationContext.ts"
import type { Problem } from "../Problem.ts"
import { CurrentRetryNote, type RetryNote } from "../spentRetries.ts"
import { readCorrelationId } from "../WireHeaders.ts"
import { Admission } from "./Admission.ts"
import type { BufferedBodies } from "./BufferedBodies.ts"
import type { Connection } from "./Connections.ts"
import { clientKey } from "./clientAddress.ts"
import { newCorrelationId } from "./correlationIds.ts"
import { disconnect } from "./disconnect.ts"
import type { FailureLog } from "./FailureLog.ts"
import type { InFlight, Lifecycle } from "./Lifecycle.ts"
import * as problems from "./problems.ts"
import { asksForWebSocket, mayHaveBody, type RequestWatcher, withBodyLimit } from "./requestBody.ts"
import { Upload } from "./Upload.ts"

/** What the requests of one server have in common. */
export interface ServerState {
  readonly lifecycle: Lifecycle
  readonly bodies: BufferedBodies
  readonly failures: FailureLog
}

/** One request and its response, as the server's middleware sees them. */
export class Exchange implements RetryNote, InFlight, RequestWatcher {
  readonly correlationId: string
  readonly server: ServerState
  /** Closes once the response has been sent, or the client has left. */
  readonly scope: Scope.Scope
  spent = false
  index = 0
  /** Holds the server-wide guard's permit. */
  readonly admission: Admission
  private readonly request: HttpServerRequest
  private readonly connection: Connection
  /** Its number among the requests of its connection. */
  private readonly position: number
  private upload: Upload | undefined = undefined
  /** Why the server has stopped reading the body. */
  private uploadProblem: Problem | undefined = undefined
  private bufferedBytes = 0
  private ended = false
  private upgraded = false
  private readonly fiber: Fiber.Fiber<unknown, unknown>

  /** The current request's. It is kept under the retry note's key, since each key in the context costs every request time. */
  static of(context: Context.Context<never>): Exchange | undefined {
    const note = Context.get(context, CurrentRetryNote)
    return note instanceof Exchange ? note : undefined
  }

  constructor(request: HttpServerRequest, server: ServerState, fiber: Fiber.Fiber<unknown, unknown>) {
    this.correlationId = readCorrelationId(request.headers) ?? newCorrelationId()
    this.connection = server.lifecycle.connections.of(request)
    this.position = ++this.connection.requests
    this.request = request
    this.admission = new Admission(request)
    this.server = server
    this.fiber = fiber
    this.scope = Context.getUnsafe(fiber.context, Scope.Scope)
  }

  addTo(context: Context.Context<never>): Context.Context<never> {
    const noted = Context.add(addCorrelationId(context, this.correlationId), CurrentRetryNote, this)
    return Context.add(noted, ReportListener, this.onRetryStopped)
  }

  /** Whether it must be refused: the server is draining, or its response could never be sent. */
  get mustBeRefused(): boolean {
    return this.server.lifecycle.phase === "Draining" || this.connection.closing
  }

  /**
   * Whether the response is to say `Connection: close`. It does from the start of a shutdown, so that no client is about
   * to reuse a connection as the server closes it, but not if a later request on that connection awaits its response.
   */
  endConnection(): boolean {
    const ends =
      (this.server.lifecycle.phase !== "Serving" || this.uploadProblem !== undefined) &&
      this.position === this.connection.requests
    if (ends) this.connection.closing = true
    return ends
  }

  /** Makes a shutdown wait for the response, and gives the permit back once that has been sent. */
  track(): Effect.Effect<void> {
    this.server.lifecycle.enter(this)
    this.connection.inProgress++
    return Scope.addFinalizerExit(this.scope, () => {
      this.ended = true
      this.connection.inProgress--
      this.upload?.stop()
      if (this.bufferedBytes > 0) this.server.bodies.remove(clientKey(this.request), this.bufferedBytes)
      this.server.lifecycle.leave(this)
      return this.admission.releaseAfterHandler()
    })
  }

  /** Puts the request's body under these limits, for all that runs on the request's fiber from now on. */
  limitBody(maxBytes: number, idleMillis: number): void {
    const { request, fiber } = this
    if (!mayHaveBody(request) && !asksForWebSocket(request)) return
    fiber.setContext(Context.add(fiber.context, HttpServerRequest, withBodyLimit(request, maxBytes, this)))
    this.upload = Upload.of(request, idleMillis, () => this.stopUpload(problems.uploadStalled))
  }

  /** A WebSocket lives inside its handler, so there the deadline is for the handshake. The header alone lifts nothing. */
  withDeadline<A, E, R>(handler: Effect.Effect<A, E, R>, millis: number): Effect.Effect<A, E | DeadlineExceeded, R> {
    if (millis === 0 || !asksForWebSocket(this.request)) return Deadline.within(handler, millis)
    const expiry = Effect.flatMap(Effect.sleep(millis), () =>
      this.upgraded ? Effect.never : Deadline.within(Effect.never, 0)
    )
    return Effect.raceFirst(expiry, handler)
  }

  noteUpgrade(): void {
    this.upgraded = true
  }

  countWholeBody(): void {
    this.upload?.count((bytes) => this.countBytes(bytes))
  }

  countBytes(bytes: number): void {
    if (this.ended) return
    this.bufferedBytes += bytes
    const fits = this.server.bodies.add(clientKey(this.request), bytes, this.bufferedBytes)
    if (!fits && this.uploadProblem === undefined) this.stopUpload(problems.tooManyAtOnce)
  }

  /** The answer, if this failure is the upload's doing: it was stopped, or was still awaited when the deadline passed. */
  blameUpload(cause: Cause.Cause<unknown>): Problem | undefined {
    if (this.upload?.awaitsClient && Cause.squash(cause) instanceof DeadlineExceeded) {
      this.uploadProblem ??= problems.uploadStalled
    }
    return this.uploadProblem
  }

  abort(): Effect.Effect<void> {
    return disconnect(this.fiber, this.scope)
  }

  /** Gives the server-wide guard's permit back early, for a long response that has a cap of its own. */
  leaveGuard(): Effect.Effect<void> {
    return Effect.uninterruptible(Effect.suspend(() => this.admission.release()))
  }

  private stopUpload(problem: Problem): void {
    this.uploadProblem = problem
    this.fiber.interruptUnsafe()
  }

  private readonly onRetryStopped = (report: Report): void => {
    if (report.spent) this.spent = true
  }
}
