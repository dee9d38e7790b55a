// The headers that the client adds.
import * as Clock from "effect/Clock"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { AnyFiber, Call } from "../../../src/engine/Call.ts"
import { CurrentTimeLimit } from "../../../src/internal/time/TimeLimit.ts"
import { timerSlack } from "../../../src/internal/time/Timers.ts"
import * as Correlation from "../Correlation.ts"
import * as WireHeaders from "../WireHeaders.ts"
import type { Settings } from "./options.ts"
import { needsKey } from "./repetition.ts"

type Request = HttpClientRequest.HttpClientRequest

/** Those that every attempt of a call shares. The caller's own values stand. */
export const withCallHeaders = (request: Request, settings: Settings, caller: AnyFiber): Request => {
  const id = settings.sendCorrelationId ? caller.getRef(Correlation.Id) : undefined
  const identified =
    id === undefined || request.headers[WireHeaders.correlationId] !== undefined
      ? request
      : HttpClientRequest.setHeader(request, WireHeaders.correlationId, id)
  return settings.generateKey && needsKey(request)
    ? HttpClientRequest.setHeader(identified, WireHeaders.idempotencyKey, crypto.randomUUID())
    : identified
}

export const withTimeBudget = (request: Request, { margin, idleTimeout }: Settings, attempt: AnyFiber): Request => {
  if (margin === undefined) return request
  const { stopsAt, deadline } = attempt.getRef(CurrentTimeLimit)
  // A long download may outlast the timeout, so the server must not be told to stop by then.
  const left = (idleTimeout === undefined ? stopsAt : deadline) - nowOf(attempt.getRef(Clock.Clock))
  if (left === Number.POSITIVE_INFINITY) return request
  const budget = WireHeaders.formatTimeout(left - Math.min(margin, left / 2))
  return HttpClientRequest.setHeader(request, WireHeaders.timeout, budget)
}

/** Each service further on keeps a margin too, so an answer that time has run out can come this many margins early. */
const hops = 4

/** Whether the attempt was sent with less time than its own timeout allows, and used about all of it. */
export const spentShortBudget = (request: Request, margin: number, { timeout, elapsed }: Call): boolean => {
  const budget = WireHeaders.readTimeout(request.headers)
  // The header was rounded down to a whole millisecond.
  if (budget === undefined || budget + margin + timerSlack + 1 >= timeout) return false
  return elapsed >= budget - Math.min(hops * margin, 0.75 * budget) - timerSlack
}
