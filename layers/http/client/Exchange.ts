import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Headers from "effect/http/Headers"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import { httpResponseOf } from "../../../schedules/internal/failures.ts"
import type { Protocol } from "../../../src/engine/adapter.ts"
import type { AnyExit, AnyFiber, Call } from "../../../src/engine/Call.ts"
import type { Engine } from "../../../src/engine/Engine.ts"
import type { AnyEffect } from "../../../src/engine/Stage.ts"
import { firstError } from "../../../src/internal/errors.ts"
import { wasRefused } from "../../../src/internal/retry/decide.ts"
import { type Report, responseReports } from "../../../src/internal/retryReport.ts"
import * as Outcome from "../../../src/Outcome.ts"
import { noteRetriesSpent } from "../spentRetries.ts"
import * as WireHeaders from "../WireHeaders.ts"
import { type AnyClient, Attempt, type Sending } from "./Attempt.ts"
import { CurrentCallOptions, type Settings } from "./options.ts"
import { spentShortBudget, withCallHeaders, withTimeBudget } from "./outgoing.ts"
import { isIdempotent, isOneShot, mayRace, needsKey } from "./repetition.ts"
import { supervise } from "./supervise.ts"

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
    // Each attempt gets work of its own, in `onAttempt`.
    const attempts = this.engine.run(Effect.never, {
      key: perCall?.key ?? this.transport.settings.keyOf?.(request),
      cost: perCall?.cost,
      priority: perCall?.priority,
      tenant: perCall?.tenant,
      idempotent: perCall?.idempotent === false ? false : isIdempotent(request),
      hedge: mayRace(request) ? undefined : false,
      protocol: this,
      onAttempt: (call) => {
        call.work = Effect.withFiber((fiber) => this.send(call, fiber)) as AnyEffect
      },
      takePermit: (call, releasePermit) =>
        this.attempts.findLast((attempt) => attempt.call === call)?.takePermit(releasePermit) === true
    })
    return Effect.onExitPrimitive(attempts, (exit) => this.handOver(responseOf(exit)))
  }

  classify(exit: AnyExit): Outcome.Outcome | undefined {
    if (this.outranBudget(responseOf(exit))) return "ignored"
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

  onRetryStopped(exit: AnyExit, report: Report): void {
    const response = responseOf(exit)
    // An inner client's report stays, if it says that the retries have been spent.
    if (response !== undefined && !responseReports.get(response)?.spent) responseReports.set(response, report)
    if (report.spent) noteRetriesSpent(this.caller.context)
  }

  private send(call: Call, fiber: AnyFiber): Sending {
    const { plain, scoped, settings } = this.transport
    const attempt = new Attempt(call, settings.idleTimeout !== undefined)
    this.attempts.push(attempt)
    const request = withTimeBudget(this.request, settings, fiber)
    // An upgraded connection belongs to the caller, and must outlive the attempt.
    return attempt.send(request.headers.upgrade === undefined ? scoped : plain, request, fiber)
  }

  /**
   * Whether the server gave up only because the caller had little time, as we told it. That is our own interruption
   * come early, so it counts against the dependency only if an interruption would.
   */
  private outranBudget(response: HttpClientResponse | undefined): boolean {
    if (response?.status !== 504) return false
    const call = this.attempts.find((attempt) => attempt.response === response)?.call
    const { margin } = this.transport.settings
    if (call === undefined || margin === undefined || call.admission?.showsHang(call) !== false) return false
    return spentShortBudget(response.request, margin, call)
  }

  private wasUnsent(exit: AnyExit): boolean {
    const error = firstError(exit)
    return error !== undefined && this.attempts.some(({ unsent }) => unsent === error)
  }

  /** The call is over. What its attempts still hold is freed, but for a body that the caller gets, when that ends. */
  private handOver(response: HttpClientResponse | undefined): Effect.Effect<void> | undefined {
    // A policy with no retry has made no report, yet those further out must hear what the peer said.
    if (response !== undefined && peerForbidsRetry(response) && !responseReports.get(response)?.spent) {
      const report = { policy: this.engine.name, attempts: this.attempts.length, earlier: [], spent: true }
      this.onRetryStopped(Exit.succeed(response), { ...report, reason: "AlreadyRetried" })
    }
    if (this.attempts.every(({ rest }) => rest === undefined)) return undefined
    return Effect.forEach(this.attempts, (attempt) => this.dispose(attempt, response), { discard: true })
  }

  private dispose(
    { call, download, response, rest }: Attempt,
    kept: HttpClientResponse | undefined
  ): Effect.Effect<void> {
    if (rest === undefined) return Effect.void
    if (download === undefined || response !== kept) return Scope.close(rest, Exit.void)
    return supervise(download, this.engine, call, rest, this.transport.settings.idleTimeout)
  }
}
