import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Scope from "effect/Scope"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import { type Report, ReportListener } from "../../../src/internal/retry/report.ts"
import * as Correlation from "../Correlation.ts"
import { CurrentRetryNote, type RetryNote } from "../spentRetries.ts"
import { readCorrelationId } from "../WireHeaders.ts"
import { Admission } from "./Admission.ts"
import { disconnect } from "./disconnect.ts"
import type { InFlight, Lifecycle } from "./Lifecycle.ts"

/** Node keeps what the network has not yet taken in the process, and would drop it on closing. */
const flushed = (request: HttpServerRequest): Effect.Effect<void> =>
  Effect.suspend(() => {
    const socket = fieldOf(request.source, "socket")
    const pending = fieldOf(socket, "destroyed") === false && Number(fieldOf(socket, "writableLength")) > 0
    return pending ? Effect.andThen(Effect.sleep("10 millis"), flushed(request)) : Effect.void
  })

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
  private readonly fiber: Fiber.Fiber<unknown, unknown>

  /** It travels as the retry note: every entry added to the context costs each request time. */
  static of(context: Context.Context<never>): Exchange | undefined {
    const note = Context.get(context, CurrentRetryNote)
    return note instanceof Exchange ? note : undefined
  }

  constructor(request: HttpServerRequest, lifecycle: Lifecycle, fiber: Fiber.Fiber<unknown, unknown>) {
    this.correlationId = readCorrelationId(request.headers) ?? crypto.randomUUID()
    this.request = request
    this.lifecycle = lifecycle
    this.fiber = fiber
    this.scope = Context.getUnsafe(fiber.context, Scope.Scope)
  }

  addTo(context: Context.Context<never>): Context.Context<never> {
    const noted = Context.add(Correlation.addTo(context, this.correlationId), CurrentRetryNote, this)
    return Context.add(noted, ReportListener, this.onRetryStopped)
  }

  /** Makes a shutdown wait for the response, and gives the permit back once that has been sent. */
  track(): Effect.Effect<void> {
    this.lifecycle.enter(this)
    return Scope.addFinalizerExit(this.scope, () => {
      if (this.lifecycle.phase !== "Serving") return Effect.andThen(this.leaveGuard(), this.leaveOnceFlushed())
      this.lifecycle.leave(this)
      return this.admission.release()
    })
  }

  abort(): Effect.Effect<void> {
    return disconnect(this.fiber, this.scope)
  }

  /** Gives the server-wide guard's permit back early, for a long response that has a cap of its own. */
  leaveGuard(): Effect.Effect<void> {
    return Effect.uninterruptible(Effect.suspend(() => this.admission.release()))
  }

  private leaveOnceFlushed(): Effect.Effect<unknown> {
    const leave = Effect.sync(() => this.lifecycle.leave(this))
    return Effect.forkDetach(Effect.andThen(flushed(this.request), leave), { startImmediately: true })
  }

  /**
   * Retries that the deadline cut off count as spent. Otherwise each of the caller's attempts could get a different
   * number of ours, and together they would pass any one policy's limit.
   */
  private readonly onRetryStopped = (report: Report): void => {
    if (report.spent || report.reason === "Deadline") this.spent = true
  }
}
