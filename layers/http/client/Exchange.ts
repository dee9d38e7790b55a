import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Headers from "effect/http/Headers"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import { httpResponseOf } from "../../../schedules/internal/failures.ts"
import type { AnyExit, Protocol } from "../../../src/internal/engine/Call.ts"
import type { Engine } from "../../../src/internal/engine/Engine.ts"
import { firstError } from "../../../src/internal/errors.ts"
import { wasRefused } from "../../../src/internal/retry/decide.ts"
import { type Report, responseReports } from "../../../src/internal/retry/report.ts"
import * as Outcome from "../../../src/Outcome.ts"
import { noteRetriesSpent } from "../spentRetries.ts"
import * as WireHeaders from "../WireHeaders.ts"
import { type AnyClient, Attempt, type Sending } from "./Attempt.ts"
import { CurrentCallOptions, type Settings } from "./options.ts"
import { withBudget, withCallHeaders } from "./outgoing.ts"
import { isOneShot, needsKey } from "./repetition.ts"
import { supervise } from "./supervise.ts"

type AnyFiber = Fiber.Fiber<unknown, unknown>

/** What the calls of one resilient client have in common. */
export interface Transport {
  readonly plain: AnyClient
  /** The same, aborting its request when the Scope closes. */
  readonly scoped: AnyClient
  readonly settings: Settings
}

/** A response is the value, or is inside the error of a client that filters by status. */
const responseOf = (exit: AnyExit): HttpClientResponse | undefined =>
  (Exit.isSuccess(exit) ? exit.value : httpResponseOf(firstError(exit))) as HttpClientResponse | undefined

/** A 404 or a 409 may carry the header too, but there it tells of no retries that were spent. */
const peerForbidsRetry = (response: HttpClientResponse | undefined): boolean =>
  response !== undefined &&
  Outcome.ofStatus(response.status) !== "success" &&
  WireHeaders.forbidsRetry(response.headers)

/** One request on its way through a policy, and what the policy needs to know of HTTP to judge its attempts. */
export class Exchange implements Protocol {
  private readonly transport: Transport
  private readonly engine: Engine
  private readonly caller: AnyFiber
  private readonly request: HttpClientRequest
  /** With hedging, several run at once. */
  private readonly attempts: Array<Attempt> = []

  constructor(transport: Transport, engine: Engine, request: HttpClientRequest, caller: AnyFiber) {
    this.transport = transport
    this.engine = engine
    this.caller = caller
    this.request = withCallHeaders(request, transport.settings, caller)
  }

  run(): Sending {
    const { request } = this
    const perCall = this.caller.getRef(CurrentCallOptions)
    const scope = Scope.makeUnsafe()
    const attempts = this.engine.run(
      Effect.withFiber((fiber) => this.send(fiber)),
      {
        ...perCall,
        key: perCall?.key ?? this.transport.settings.keyOf?.(request),
        idempotent: needsKey(request) || isOneShot(request.body) ? false : undefined,
        protocol: this,
        scope,
        onAttempt: (call) => void this.attempts.push(new Attempt(call))
      }
    )
    return Effect.onExitPrimitive(attempts, (exit) => this.handOver(responseOf(exit), scope))
  }

  classify(exit: AnyExit): Outcome.Outcome | undefined {
    if (Exit.isSuccess(exit)) return Outcome.ofStatus((exit.value as HttpClientResponse).status)
    return this.wasUnsent(exit) ? "unsent" : undefined
  }

  retryAfter(exit: AnyExit): number | undefined {
    const header = responseOf(exit)?.headers["retry-after"]
    const asked = header === undefined ? undefined : Result.getOrUndefined(Headers.parseRetryAfter(header))
    const now = this.caller.getRef(Clock.Clock).currentTimeMillisUnsafe()
    return asked && Duration.toMillis(Headers.retryAfterDelay(asked, now))
  }

  forbidsRetry(exit: AnyExit): "AlreadyRetried" | "NotIdempotent" | undefined {
    if (peerForbidsRetry(responseOf(exit))) return "AlreadyRetried"
    // A transport may begin to read the body before it has a connection, so this holds even for an unsent request.
    if (isOneShot(this.request.body)) return "NotIdempotent"
    // Only our own proof will do: the policy's `classify` may have been written with other calls in mind.
    return needsKey(this.request) && !this.wasUnsent(exit) && !wasRefused(exit) ? "NotIdempotent" : undefined
  }

  holdsResources(exit: AnyExit): boolean {
    return this.attemptOf(responseOf(exit)) !== undefined
  }

  onRetryStopped(exit: AnyExit, report: Report): void {
    const response = responseOf(exit)
    if (response !== undefined) responseReports.set(response, report)
    if (report.spent) noteRetriesSpent(this.caller.context)
  }

  private send(fiber: AnyFiber): Sending {
    const { plain, scoped, settings } = this.transport
    const scope = Context.getUnsafe(fiber.context, Scope.Scope)
    const attempt = this.attempts.findLast((attempt) => attempt.scope === scope) as Attempt
    const request = withBudget(this.request, settings, fiber)
    // An upgraded connection belongs to the caller, and must outlive the attempt.
    return attempt.send(request.headers.upgrade === undefined ? scoped : plain, request, fiber)
  }

  private wasUnsent(exit: AnyExit): boolean {
    const error = firstError(exit)
    return error !== undefined && this.attempts.some(({ unsent }) => unsent === error)
  }

  private attemptOf(response: HttpClientResponse | undefined): Attempt | undefined {
    return response && this.attempts.findLast((attempt) => attempt.response === response)
  }

  /** The call is over. Its scope, and with it the permit, now lasts as long as the body does. */
  private handOver(response: HttpClientResponse | undefined, scope: Scope.Closeable): Effect.Effect<void> {
    // A policy with no retry has made no report, yet those further out must hear what the peer said.
    if (response !== undefined && peerForbidsRetry(response) && !responseReports.get(response)?.spent) {
      const report = { policy: this.engine.name, attempts: this.attempts.length, earlier: [], spent: true }
      this.onRetryStopped(Exit.succeed(response), { ...report, reason: "AlreadyRetried" })
    }
    const attempt = this.attemptOf(response)
    if (attempt?.download === undefined) return Scope.close(scope, Exit.void)
    return supervise(attempt.download, this.engine, attempt.call, scope, this.transport.settings.idleTimeout)
  }
}
