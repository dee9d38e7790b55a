// The headers that the client adds.
import * as Clock from "effect/Clock"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { AnyFiber } from "../../../src/internal/engine/Call.ts"
import { CurrentTimeLimit } from "../../../src/internal/time/TimeLimit.ts"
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
