// Three services in a row, each with 3 attempts, in front of a dependency that fails.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Logger } from "effect"
import { HttpClientResponse, HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import type { Policy } from "effect-resilience"
import { onSocket } from "../server/support.ts"
import { type Answer, clientWith, eventually, hang, peer, reply, transports, untilDone } from "./peer.ts"

type Relay = (response: HttpClientResponse.HttpClientResponse) => Effect.Effect<unknown, unknown>

const chain = Effect.fnUntraced(function* (last: Answer, policies: ReadonlyArray<Policy.Options>, relay: Relay) {
  const { url: lastUrl, seen } = yield* peer(last)
  const budgets: Array<number> = []
  let url = lastUrl
  for (const options of policies.toReversed()) {
    const { client } = yield* clientWith({ retry: { maxAttempts: 3 }, ...options }, { sendDeadline: true })
    const next = client.get(url)
    const handler = Effect.gen(function* () {
      budgets.push(Number((yield* HttpServerRequest.HttpServerRequest).headers["x-timeout-ms"]))
      const result = yield* Effect.flatMap(next, relay)
      return HttpServerResponse.isHttpServerResponse(result) ? result : HttpServerResponse.empty()
    })
    url = (yield* onSocket(HttpRouter.add("GET", "/", handler))).url
  }
  const headers = { "x-timeout-ms": "20000", "x-correlation-id": "order-7" }
  const call = yield* Effect.forkChild(Effect.promise(() => fetch(url, { headers })))
  yield* eventually(() => seen.length > 0)
  const firstBudgets = [...budgets.slice(0, 3), Number(seen[0]?.headers["x-timeout-ms"])]
  return { response: yield* untilDone(Fiber.join(call)), seen, firstBudgets }
})

const relays: Record<string, Relay> = {
  "fail with the status": HttpClientResponse.filterStatusOk,
  "fail with errors of their own": () => Effect.fail("no score"),
  "answer with responses of their own": () => Effect.succeed(HttpServerResponse.empty({ status: 502 }))
}

const quick = { retry: { maxAttempts: 3, backoff: { initial: 0 } } }

describe.each(transports)("three chained services over $name", (transport) => {
  const provided = Effect.provide([transport.layer, Logger.layer([])])

  it.effect.each(Object.keys(relays))("reach a dependency that answers 500 three times, when they %s", (relay) =>
    Effect.gen(function* () {
      const { response, seen } = yield* chain(reply(500), [quick, quick, quick], relays[relay] as Relay)
      expect(seen.map(({ headers }) => headers["x-correlation-id"])).toEqual(["order-7", "order-7", "order-7"])
      expect(response.status).toBeGreaterThanOrEqual(500)
      expect(response.headers.get("x-should-retry")).toBe("false")
    }).pipe(provided)
  )

  it.effect("do not take a 404 that says not to retry for retries that were spent", () =>
    Effect.gen(function* () {
      const notFound = reply(404, "", { "x-should-retry": "false" })
      const { response } = yield* chain(notFound, [quick], () =>
        Effect.succeed(HttpServerResponse.empty({ status: 503 }))
      )
      expect([response.status, response.headers.get("x-should-retry")]).toEqual([503, null])
    }).pipe(provided)
  )

  it.effect.each([
    { timeouts: [600, 600, 600] },
    { timeouts: [9000, 6000, 200] },
    { timeouts: [400, 600, 900] },
    { timeouts: [900, 600, 400] }
  ])("reach a dependency that hangs three times at most, with timeouts of $timeouts", ({ timeouts }) =>
    Effect.gen(function* () {
      const policies = timeouts.map((timeout) => ({ timeout }))
      const { response, seen, firstBudgets } = yield* chain(hang, policies, HttpClientResponse.filterStatusOk)
      expect(seen.length).toBeLessThanOrEqual(3)
      expect(response.status).toBeGreaterThanOrEqual(500)
      // The deadline shrinks at each hop: the lesser of the timeout and what was given, less the margin.
      const expected = timeouts.reduce((all, timeout) => all.concat(Math.min(timeout, all.at(-1) ?? 0) - 50), [20_000])
      expect(firstBudgets).toEqual(expected)
      yield* eventually(() => seen.every(({ over }) => over))
    }).pipe(provided)
  )
})
