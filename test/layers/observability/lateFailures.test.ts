// A dependency that sends its headers, and then fails.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { HttpClient, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { Fallback, Policy } from "effect-resilience"
import { ResilientClient } from "effect-resilience/layers/http"
import { settle } from "../http/server/support.ts"
import { serveAdmin } from "./adminServer.ts"
import { observed, scrape } from "./support.ts"

const stalls = Stream.never
const breaks = Stream.fromEffect(Effect.delay(Effect.fail(new Error("reset")), 300))

/** Makes three calls at once, each with a fallback, and lets a second pass. */
const callThrice = Effect.fnUntraced(function* (
  options: Policy.Options,
  rest: Stream.Stream<never, Error>,
  status = 200
) {
  const response = HttpServerResponse.stream(Stream.encodeText(Stream.concat(Stream.make("{"), rest)), { status })
  const peer = HttpClient.make((request) => Effect.succeed(HttpServerResponse.toClientResponse(response, { request })))
  const client = ResilientClient.withPolicy(peer, yield* Policy.make({ ...options, name: "risk", idempotent: true }))
  // The dashboard takes its first reading of the policy.
  yield* TestClock.adjust("1 second")
  const call = client.get("http://risk.test").pipe(
    Effect.flatMap(({ text }) => text),
    Fallback.protect(Fallback.value("unknown", { on: ["HttpClientError"] }))
  )
  const calls = yield* Effect.forkChild(Effect.all([call, call, call], { concurrency: 3 }))
  yield* Effect.replicateEffect(Effect.andThen(settle, TestClock.adjust(100)), 10)
  expect(yield* Fiber.join(calls)).toEqual(["unknown", "unknown", "unknown"])
})

const calls = (kind: string) => `resilience_calls_total{name="risk",type="policy",kind="${kind}"}`
const late = 'resilience_late_failures_total{name="risk",type="policy"}'
const fallbacks = 'resilience_fallback_calls_total{name="risk"}'

describe("a late failure", () => {
  it.effect.each([
    ["a stall past the timeout", { timeout: 500 }, stalls, "timeout"],
    ["a stall past the deadline", { deadline: 500 }, stalls, "timeout"],
    ["a stall that a breaker hears of", { deadline: 500, circuitBreaker: {} }, stalls, "timeout"],
    ["a stall under hedging", { timeout: 500, hedge: { after: 400 } }, stalls, "timeout"],
    ["a break", {}, breaks, "failed"]
  ] as const)("counts once, with its fallback, under its policy: %s", ([, options, rest, kind]) =>
    Effect.gen(function* () {
      const { request } = yield* serveAdmin()
      yield* callThrice(options, rest)
      expect(yield* scrape).toMatchObject({ [calls("successful")]: 0, [calls(kind)]: 3, [late]: 3, [fallbacks]: 3 })
      expect((yield* request("/resilience/view")).json).toMatchObject({
        rows: [
          {
            status: { label: expect.stringMatching(/Failing|Timing out/) },
            facts: [{}, { label: "Succeeding", value: 0 }]
          }
        ]
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("adds nothing to a call that had failed by its status", () =>
    Effect.gen(function* () {
      yield* callThrice({ timeout: 500 }, stalls, 500)
      expect(yield* scrape).toMatchObject({ [calls("failed")]: 3, [calls("timeout")]: 0, [late]: 0, [fallbacks]: 3 })
    }).pipe(Effect.provide(observed()))
  )
})
