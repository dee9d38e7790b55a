import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { FetchHttpClient, HttpServerRequest, HttpServerResponse } from "effect/http"
import { authenticated, CurrentUser, identityAt } from "../../../examples/recipes/authentication.ts"
import { type Answer, hang, peer, reply, reset, stall, stoppedPeer, untilDone } from "../../layers/http/client/peer.ts"

const yes = reply(200, '{"userId":"u1"}')

const service = Effect.fnUntraced(function* (url: string) {
  const identity = yield* Layer.build(Layer.provide(identityAt(url), FetchHttpClient.layer))
  const served: Array<string> = []
  const route = authenticated(CurrentUser.useSync(({ userId }) => HttpServerResponse.text(`${served.push(userId)}`)))
  const statusFor = (authorization = "Bearer t0ken") =>
    route.pipe(
      Effect.provideService(
        HttpServerRequest.HttpServerRequest,
        HttpServerRequest.fromWeb(new Request("http://localhost", { headers: { authorization } }))
      ),
      Effect.provide(identity),
      Effect.map(({ status }) => status)
    )
  return { served, statusFor }
})

describe("the authentication recipe", () => {
  it.effect("lets a verified user in, and nobody without a well-formed token", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(yes)
      const { served, statusFor } = yield* service(url)
      expect(yield* Effect.forEach(["Bearer t0ken", "", "Basic t0ken", "Bearer a b"], statusFor)).toEqual([
        200, 401, 401, 401
      ])
      expect([served, seen.map(({ headers }) => headers.authorization)]).toEqual([["u1"], ["Bearer t0ken"]])
    })
  )

  const faults: Record<string, Answer | undefined> = {
    "is down": undefined,
    hangs: hang,
    "resets the connection": reset,
    "stalls in its body": stall(),
    "answers 500": reply(500, '{"userId":"u1"}'),
    "answers 404": reply(404),
    "answers with a page": reply(200, "<html>"),
    "names no user": reply(200, '{"userId":""}')
  }
  it.effect.each(Object.keys(faults))("answers 503 and runs no handler when the identity service %s", (fault) =>
    Effect.gen(function* () {
      const answer = faults[fault]
      const { served, statusFor } = yield* service(answer ? (yield* peer(answer)).url : yield* stoppedPeer)
      expect([yield* untilDone(statusFor()), served]).toEqual([503, []])
    })
  )

  it.effect("stays closed behind an open breaker, even to a token that it has accepted before", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(yes, reply(501))
      const { served, statusFor } = yield* service(url)
      const statuses = yield* Effect.replicateEffect(statusFor(), 30)
      expect([statuses, served]).toEqual([[200, ...Array(29).fill(503)], ["u1"]])
      expect(seen).toHaveLength(10)
    })
  )

  it.effect("is not locked by a flood of wrong tokens", () =>
    Effect.gen(function* () {
      const { url } = yield* peer((response, request) =>
        (request.headers.authorization === "Bearer t0ken" ? yes : reply(401))(response, request)
      )
      const { statusFor } = yield* service(url)
      expect(new Set(yield* Effect.replicateEffect(statusFor("Bearer wrong"), 30))).toEqual(new Set([401]))
      expect(yield* statusFor()).toBe(200)
    })
  )
})
