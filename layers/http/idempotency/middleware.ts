import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as HttpServerRequest from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import { within } from "../../internal/within.ts"
import { safeMethods } from "../client/rules.ts"
import * as Problem from "../Problem.ts"
import { FailureLog } from "../server/FailureLog.ts"
import * as WireHeaders from "../WireHeaders.ts"
import { KeyedRun } from "./allowRetry.ts"
import { makeComplete } from "./completion.ts"
import { makeInFlight } from "./inFlight.ts"
import { type Options, readSettings } from "./options.ts"
import * as Problems from "./problems.ts"
import * as Requests from "./request.ts"
import { IdempotencyStore, type Store, StoreUnavailable } from "./Store.ts"

export type Render = (cause: Cause.Cause<unknown>) => Effect.Effect<HttpServerResponse>

export type Keyed<Caller> = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>,
  render: Render
) => Effect.Effect<HttpServerResponse, E, R | Caller | HttpServerRequest.HttpServerRequest | Scope.Scope>

const withTimeout = (store: Store, millis: number): Store => {
  const timed = within(millis, (cause) => new StoreUnavailable({ cause }))
  return {
    ...store,
    claim: (claim) => timed(store.claim(claim)),
    renew: (claim) => timed(store.renew(claim)),
    complete: (claim, response, summary) => timed(store.complete(claim, response, summary)),
    release: (claim) => timed(store.release(claim))
  }
}

export const makeKeyed = <Caller>(
  options: Options<Caller>
): Effect.Effect<Keyed<Caller>, InvalidPolicy, IdempotencyStore | Scope.Scope> =>
  Effect.gen(function* () {
    const givenStore = yield* IdempotencyStore
    const settings = yield* readSettings(options, givenStore)
    const store = withTimeout(givenStore, settings.storeTimeout)
    const complete = yield* makeComplete(store, settings)
    const startOrJoin = yield* makeInFlight
    const log = new FailureLog()
    const { lease, timeToLive } = settings
    const takeOver = settings.rerunAbandoned || store.transaction !== undefined

    const keyed = Effect.fnUntraced(function* (handler: Effect.Effect<HttpServerResponse, unknown>, render: Render) {
      const request = yield* HttpServerRequest.HttpServerRequest
      const header = request.headers[WireHeaders.idempotencyKey]
      if (safeMethods.has(request.method) || (header === undefined && !settings.required)) return yield* handler
      // Inside another of these middlewares, the key is claimed already, and this one would wait for itself.
      if (Option.isSome(yield* Effect.serviceOption(KeyedRun))) return yield* handler
      if (header === undefined) return yield* Problem.respond(Problems.keyMissing)
      const idempotencyKey = Requests.parseKey(header)
      if (idempotencyKey === undefined) return yield* Problem.respond(Problems.keyInvalid)

      const maxSize = Math.min(settings.maxRequestSize, Number((yield* HttpServerRequest.MaxBodySize) ?? Infinity))
      // As a defect, a body that broke off is still answered with its 400, and stays out of the handler's error type.
      const body = yield* Effect.orDie(Requests.readBody(request, maxSize))
      if (body === undefined) return yield* Problem.respond(Problems.requestTooLarge(maxSize))

      const named = options.caller(request)
      const caller: unknown = Effect.isEffect(named) ? yield* named : named
      // Callers with no name would share their keys, and each other's responses.
      if (typeof caller !== "string")
        return yield* Effect.die(new TypeError("Idempotency: `caller` must give a string"))

      const { secret, ...hashes } = Requests.identify(request, caller, idempotencyKey, body)
      const claim = { ...hashes, token: crypto.randomUUID(), lease, timeToLive, takeOver }
      const requestScope = yield* Scope.Scope
      const answer = startOrJoin(
        { store, complete, settings, log, claim, secret, requestScope, handler, render },
        request
      )
      return yield* Effect.provideService(answer, HttpServerRequest.HttpServerRequest, Requests.withBody(request, body))
    })
    // The handler runs in the caller's context and its errors are handed back, so its types hold.
    return keyed as Keyed<Caller>
  })
