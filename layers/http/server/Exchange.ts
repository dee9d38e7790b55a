import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Scope from "effect/Scope"
import { type Report, ReportListener } from "../../../src/internal/retry/report.ts"
import { addCorrelationId } from "../correlationContext.ts"
import { CurrentRetryNote, type RetryNote } from "../spentRetries.ts"
import { readCorrelationId } from "../WireHeaders.ts"
import { Admission } from "./Admission.ts"
import type { Connection } from "./Connections.ts"
import { disconnect } from "./disconnect.ts"
import type { InFlight, Lifecycle } from "./Lifecycle.ts"

/** One request and its response, as the server's middleware sees them. */
export class Exchange implements RetryNote, InFlight {
  readonly correlationId: string
  readonly lifecycle: Lifecycle
  /** Closes once the response has been sent, or the client has left. */
  readonly scope: Scope.Scope
  spent = false
  /** Holds the server-wide guard's permit. */
  readonly admission: Admission = new Admission()
  private readonly request: HttpServerRequest
  private readonly connection: Connection
  /** Its place among the requests of its connection. */
  private readonly place: number
  private readonly fiber: Fiber.Fiber<unknown, unknown>

  /** It travels as the retry note: every entry added to the context costs each request time. */
  static of(context: Context.Context<never>): Exchange | undefined {
    const note = Context.get(context, CurrentRetryNote)
    return note instanceof Exchange ? note : undefined
  }

  constructor(request: HttpServerRequest, lifecycle: Lifecycle, fiber: Fiber.Fiber<unknown, unknown>) {
    this.correlationId = readCorrelationId(request.headers) ?? crypto.randomUUID()
    this.connection = lifecycle.connections.of(request)
    this.place = ++this.connection.requests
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
  get tooLate(): boolean {
    return this.lifecycle.phase === "Draining" || this.connection.closing
  }

  /**
   * Whether the response is to say `Connection: close`. It does from the first moment of a shutdown, so that no client
   * is about to reuse a connection when the server closes it, unless that would lose a response that waits behind it.
   */
  endConnection(): boolean {
    const ends = this.lifecycle.phase !== "Serving" && this.place === this.connection.requests
    if (ends) this.connection.closing = true
    return ends
  }

  /** Makes a shutdown wait for the response, and gives the permit back once that has been sent. */
  track(): Effect.Effect<void> {
    const place = this.lifecycle.enter(this)
    return Scope.addFinalizerExit(this.scope, () => {
      this.lifecycle.leave(place)
      return this.admission.releaseAfter(this.request)
    })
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
