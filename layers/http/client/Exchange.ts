import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Headers from "effect/http/Headers"
import type * as HttpClient from "effect/http/HttpClient"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import { httpResponseOf } from "../../../schedules/internal/failures.ts"
import type { AnyExit, Call, Protocol } from "../../../src/internal/engine/Call.ts"
import type { Engine } from "../../../src/internal/engine/Engine.ts"
import { firstError } from "../../../src/internal/errors.ts"
import { type Report, responseReports } from "../../../src/internal/retry/report.ts"
import * as Outcome from "../../../src/Outcome.ts"
import { noteRetriesSpent } from "../spentRetries.ts"
import * as WireHeaders from "../WireHeaders.ts"
import { Download } from "./Download.ts"
import { GuardedResponse } from "./GuardedResponse.ts"
import { CurrentCallOptions, type Settings } from "./options.ts"
import { withBudget, withCallHeaders } from "./outgoing.ts"
import { isOneShot, needsKey } from "./repetition.ts"
import { supervise } from "./supervise.ts"
import { wasNeverSent } from "./unsent.ts"

type AnyFiber = Fiber.Fiber<unknown, unknown>
type Sending = Effect.Effect<HttpClientResponse, unknown, unknown>

/** What the calls of one resilient client have in common. */
export interface Transport {
  readonly plain: HttpClient.HttpClient.With<unknown, unknown>
  /** The same, aborting its request when the Scope closes. */
  readonly scoped: HttpClient.HttpClient.With<unknown, unknown>
  readonly settings: Settings
}

/** A response is the value, or is inside the error of a client that filters by status. */
const responseOf = (exit: AnyExit): HttpClientResponse | undefined =>
  (Exit.isSuccess(exit) ? exit.value : httpResponseOf(firstError(exit))) as HttpClientResponse | undefined

const peerForbidsRetry = (response: HttpClientResponse | undefined): boolean =>
  response !== undefined && response.status >= 400 && WireHeaders.forbidsRetry(response.headers)

/** One request on its way through a policy, and what the policy needs to know of HTTP to judge its attempts. */
export class Exchange implements Protocol {
  private readonly transport: Transport
  private readonly engine: Engine
  private readonly caller: AnyFiber
  private readonly request: HttpClientRequest
  // By attempt, since hedging runs several at once.
  private readonly calls = new Map<Scope.Scope | undefined, Call>()
  private readonly bodies = new Map<unknown, { readonly download: Download; readonly attempt: Scope.Scope }>()
  private unsent: Set<unknown> | undefined = undefined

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
      Effect.withFiber((fiber) => this.attempt(fiber)),
      {
        ...perCall,
        key: perCall?.key ?? this.transport.settings.keyOf?.(request),
        idempotent: needsKey(request) || isOneShot(request.body) ? false : undefined,
        protocol: this,
        scope,
        onAttempt: (call) => void this.calls.set(call.attemptScope, call)
      }
    )
    return Effect.onExitPrimitive(attempts, (exit) => this.handOver(responseOf(exit), scope))
  }

  classify(exit: AnyExit): Outcome.Outcome | undefined {
    if (Exit.isSuccess(exit)) return Outcome.ofStatus((exit.value as HttpClientResponse).status)
    return this.unsent?.has(firstError(exit)) ? "unsent" : undefined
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
    return isOneShot(this.request.body) ? "NotIdempotent" : undefined
  }

  holdsResources(exit: AnyExit): boolean {
    return this.bodies.has(responseOf(exit))
  }

  onRetryStopped(exit: AnyExit, report: Report): void {
    const response = responseOf(exit)
    if (response !== undefined) responseReports.set(response, report)
    if (report.spent) noteRetriesSpent(this.caller.context)
  }

  private attempt(fiber: AnyFiber): Sending {
    const { plain, scoped, settings } = this.transport
    const attempt = Context.getUnsafe(fiber.context, Scope.Scope)
    const connection = Scope.forkUnsafe(attempt)
    const request = withBudget(this.request, settings, fiber)
    // An upgraded connection belongs to the caller, and must outlive the attempt.
    const client = request.headers.upgrade === undefined ? scoped : plain
    return Effect.matchCauseEffect(Scope.provide(client.postprocess(Effect.succeed(request)), connection), {
      onSuccess: (response) =>
        response.status === 101 ? Effect.succeed(response) : this.guard(response, attempt, fiber),
      onFailure: (cause) => {
        const error = Cause.squash(cause)
        if (!HttpClientError.isHttpClientError(error)) return Effect.failCause(cause)
        if (wasNeverSent(error, connection, fiber.context)) this.unsent = (this.unsent ?? new Set()).add(error)
        const { reason } = error
        if (reason._tag !== "StatusCodeError") return Effect.failCause(cause)
        return Effect.flatMap(this.guard(reason.response, attempt, fiber), (response) => {
          // In place, since a copy would lose what Effect knows of the error's URL that must be redacted.
          Object.assign(reason, { response })
          return Effect.failCause(cause)
        })
      }
    })
  }

  private guard(source: HttpClientResponse, attempt: Scope.Scope, fiber: AnyFiber): Effect.Effect<HttpClientResponse> {
    const download = new Download(source, fiber)
    const response = new GuardedResponse(source, download)
    this.bodies.set(response, { download, attempt })
    // Most bodies are here already. Taking them now frees the permit before the caller goes on, whether or not it reads.
    return Scope.addFinalizer(attempt, download.abandon).pipe(Effect.andThen(download.catchUp), Effect.as(response))
  }

  /** The call is over. Its scope, and with it the permit, now lasts as long as the body does. */
  private handOver(response: HttpClientResponse | undefined, scope: Scope.Closeable): Effect.Effect<void> {
    // A policy with no retry has made no report, yet those further out must hear what the peer said.
    if (response !== undefined && peerForbidsRetry(response) && !responseReports.get(response)?.spent) {
      const report = { policy: this.engine.name, attempts: this.calls.size, earlier: [], spent: true }
      this.onRetryStopped(Exit.succeed(response), { ...report, reason: "AlreadyRetried" })
    }
    const body = this.bodies.get(response)
    if (body === undefined) return Scope.close(scope, Exit.void)
    const call = this.calls.get(body.attempt) as Call
    return supervise(body.download, this.engine, call, scope, this.transport.settings.idleTimeout)
  }
}
