import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { isHttpClientError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import { isBalancer } from "../../../src/Balancer.ts"
import * as Adapter from "../../../src/extend/Adapter.ts"
import type { Reading } from "../../../src/Outcome.ts"
import * as Priority from "../../../src/Priority.ts"
import * as Correlation from "../Correlation.ts"
import * as WireHeaders from "../WireHeaders.ts"
import { atTarget } from "./atTarget.ts"
import { type CallOptions, CurrentCallOptions, type Settings } from "./options.ts"
import { isOneShot } from "./replayable.ts"
import * as Rules from "./rules.ts"
import { Transmission } from "./Transmission.ts"
import type { Sending, Transport } from "./Transport.ts"

type Request = HttpClientRequest.HttpClientRequest

/** A response is the value, or is inside the error of a client that filters by status. */
const responseOf = (exit: Adapter.AnyExit): HttpClientResponse | undefined => {
  if (Exit.isSuccess(exit)) return exit.value as HttpClientResponse | undefined
  const error = Adapter.firstError(exit)
  return isHttpClientError(error) ? error.response : undefined
}

const peerHasRetried = (response: HttpClientResponse | undefined): boolean =>
  response !== undefined && response.status >= 400 && Rules.peerHasRetried(response.status, response.headers)

/** The caller's own value stands. */
const withDefault = (request: Request, name: string, value: string | undefined): Request =>
  value === undefined || request.headers[name] !== undefined
    ? request
    : HttpClientRequest.setHeader(request, name, value)

/** One request on its way through a policy, and what the policy needs to know of HTTP to judge its attempts. */
export class Exchange implements Adapter.Protocol {
  private readonly transport: Transport
  private readonly settings: Settings
  private readonly perCall: CallOptions | undefined
  /** What the caller has said of repeating it. */
  private readonly stated: boolean | undefined
  private readonly request: Request
  /** With hedging, several run at once. */
  private readonly transmissions: Array<Transmission> = []

  constructor(transport: Transport, settings: Settings, request: Request, caller: Adapter.AnyFiber) {
    this.transport = transport
    this.settings = settings
    this.perCall = caller.getRef(CurrentCallOptions)
    this.stated = this.perCall?.idempotent ?? settings.idempotent
    const id = settings.sendCorrelationId ? caller.getRef(Correlation.Id) : undefined
    this.request = withDefault(request, WireHeaders.correlationId, id)
    if (settings.generateKey && Rules.needsKey(request)) {
      this.request = HttpClientRequest.setHeader(this.request, WireHeaders.idempotencyKey, crypto.randomUUID())
    }
  }

  run(policy: Adapter.Protector<unknown>): Sending {
    const { request, perCall, stated } = this
    const call = Adapter.run(policy, (attempt) => this.send(attempt, policy), {
      key: perCall?.key ?? this.settings.keyOf?.(request),
      cost: perCall?.cost,
      priority: perCall?.priority,
      tenant: perCall?.tenant,
      idempotent: isOneShot(request.body) ? false : Rules.isIdempotent(request, stated),
      concurrent: Rules.mayRace(request, stated),
      protocol: this
    })
    return Effect.onExitPrimitive(call, (exit) => this.handOver(responseOf(exit)))
  }

  read(exit: Adapter.AnyExit, attempt: Adapter.Attempt): Partial<Reading> | undefined {
    if (this.wasUnsent(exit)) return { outcome: "unsent" }
    const response = responseOf(exit)
    const { margin } = this.settings
    if (response?.status === 504 && margin !== undefined) {
      const budget = WireHeaders.readTimeout(response.request.headers)
      if (Rules.outranBudget(attempt, budget, margin)) return { outcome: "ignored", source: "the caller's deadline" }
    }
    // So that `forbidsRetry` is asked, and gives the better reason.
    return peerHasRetried(response) ? { retryable: true } : undefined
  }

  forbidsRetry({ exit, started }: Adapter.Result): "AlreadyRetried" | "NotIdempotent" | undefined {
    if (peerHasRetried(responseOf(exit))) return "AlreadyRetried"
    // A transport may begin to read the body before it has a connection, so this holds even for an unsent request.
    if (started && isOneShot(this.request.body)) return "NotIdempotent"
    // Only our own proof will do: the policy's `classify` may have been written with other calls in mind.
    const tookNoEffect = !started || this.wasUnsent(exit) || Adapter.isLocalRefusal(Adapter.firstError(exit))
    return tookNoEffect || this.stated || !Rules.needsKey(this.request) ? undefined : "NotIdempotent"
  }

  private send(attempt: Adapter.Attempt, policy: Adapter.Protector<unknown>): Sending {
    const request = this.withAttemptHeaders(attempt)
    const addressed = isBalancer(policy) ? atTarget(request, policy.targetOf(attempt)) : request
    const transmission = new Transmission(attempt, addressed, this.settings.idleTimeout)
    this.transmissions.push(transmission)
    return transmission.send(this.transport)
  }

  private withAttemptHeaders(attempt: Adapter.Attempt): Request {
    const { margin, idleTimeout } = this.settings
    if (margin === undefined) return this.request
    const priority = Priority.all[attempt.rank]
    const request = withDefault(this.request, WireHeaders.priority, priority === "normal" ? undefined : priority)
    // A long download may outlast the timeout, so the server must not be told to stop by then.
    const left =
      idleTimeout === undefined ? Math.min(attempt.timeout, attempt.remaining()) : attempt.deadline - attempt.now()
    const budget = Rules.timeBudget(left, margin)
    return budget === undefined ? request : HttpClientRequest.setHeader(request, WireHeaders.timeout, budget)
  }

  private wasUnsent(exit: Adapter.AnyExit): boolean {
    const error = Adapter.firstError(exit)
    return error !== undefined && this.transmissions.some(({ unsent }) => unsent === error)
  }

  /** The call is over. What its attempts still hold is freed, but for a body that the caller gets, when that ends. */
  private handOver(response: HttpClientResponse | undefined): Effect.Effect<void> | undefined {
    const { transmissions } = this
    if (transmissions[0] && peerHasRetried(response)) Rules.reportPeerRetries(transmissions[0].attempt, response)
    if (transmissions.every(({ hold }) => hold === undefined)) return undefined
    return Effect.forEach(transmissions, (transmission) => transmission.handOver(response), { discard: true })
  }
}
