import { describe, expect, it } from "@effect/vitest"
import { Cause, Data, Effect, Exit, Layer, Logger, Stream, Tracer } from "effect"
import { FetchHttpClient, HttpClient, HttpRouter, HttpServerRespondable, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { CircuitOpen, Policy } from "effect-resilience"
import { RateLimit, ResilientClient } from "effect-resilience/layers/http"
import { Observability } from "effect-resilience/layers/observability"
import { stoppedPeer } from "../client/peer.ts"
import { captureLogs, get, inMemory, ok, onSocket, received, settle, until } from "./support.ts"

const withAccessLog = { router: { disableListenLog: true } }

describe("refusals", () => {
  const limited = Layer.provide(HttpRouter.add("GET", "/", ok), RateLimit.middleware({ limit: 1, per: "1 hour" }).layer)
  const routes = Layer.merge(limited, HttpRouter.add("GET", "/open", Effect.fail(new CircuitOpen({ policy: "p" }))))

  it.live(
    "take one line of the access log for each code, and a summary",
    () =>
      Effect.gen(function* () {
        const logs = captureLogs()
        const { raw, close } = yield* Effect.provide(onSocket(routes, withAccessLog), logs.layer)
        const requests = get("/").repeat(1_001) + get("/open").repeat(999) + get("/open", "Connection: close\r\n")
        expect((yield* received(yield* raw(requests))).match(/HTTP\/1.1 (429|503)/g)).toHaveLength(2_000)
        yield* close
        expect(
          logs.lines.filter(({ text }) => !text.includes("grace")).map(({ annotations }) => annotations)
        ).toMatchObject([
          { "http.status": 200 },
          { "http.status": 429 },
          { "http.status": 503 },
          { "rate-limited": 1_000, "dependency-unavailable": 1_000 }
        ])
      }),
    30_000
  )

  it.effect("are summed up every 10 s for as long as they last", () =>
    Effect.gen(function* () {
      const logs = captureLogs()
      const { send } = yield* Effect.provide(inMemory(routes), logs.layer)
      for (const count of [3, 0, 2]) {
        yield* Effect.all([Effect.replicateEffect(send("/open"), count), settle, TestClock.adjust("10 seconds")])
      }
      expect(logs.lines.map(({ text }) => text.slice(0, 18))).toEqual(["Refused 3 requests", "Refused 2 requests"])
    })
  )
})

describe("no query value or credential reaches a log or a span", () => {
  const query = "?key=S3CRET&api_key=S3CRET&apikey=S3CRET&token=S3CRET&access_token=S3CRET"
  const sdkError = new Error("outer", { cause: new Error(`GET https://me:S3CRET@api.test/x${query} failed`) })

  class Declined extends Data.TaggedError("Declined")<{ cause: unknown }> {
    [HttpServerRespondable.symbol]() {
      return Effect.succeed(HttpServerResponse.empty({ status: 402 }))
    }
  }

  const record = () => {
    const lines: Array<string> = []
    const spans: Array<Tracer.NativeSpan> = []
    const tracer = Tracer.make({
      span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] as Tracer.Span
    })
    const logger = Logger.map(Logger.formatJson, (line) => void lines.push(line))
    const textOf = ({ attributes, status }: Tracer.NativeSpan) =>
      [...attributes, status._tag === "Ended" && Exit.isFailure(status.exit) && Cause.pretty(status.exit.cause)].join()
    return {
      layer: Layer.merge(Logger.layer([logger]), Layer.succeed(Tracer.Tracer, tracer)),
      ended: until(Effect.sync(() => spans.every(({ status }) => status._tag === "Ended"))),
      all: () => [...lines, ...spans.map(textOf)].join("\n")
    }
  }

  it.live.each([
    { from: "a failure", handler: Effect.fail(sdkError), status: 500 },
    { from: "an error that answers itself", handler: Effect.fail(new Declined({ cause: sdkError })), status: 402 },
    {
      from: "a streamed body",
      handler: Effect.succeed(
        HttpServerResponse.stream(
          Stream.concat(Stream.encodeText(Stream.make("a")), Stream.fromEffect(Effect.delay(Effect.fail(sdkError), 20)))
        )
      ),
      status: 200
    }
  ])("from $from", ({ handler, status }) =>
    Effect.gen(function* () {
      const { layer, ended, all } = record()
      const { raw } = yield* Effect.provide(
        onSocket(HttpRouter.add("GET", "/", handler as Effect.Effect<never, unknown>), withAccessLog),
        layer
      )
      expect(yield* received(yield* raw(get(`/${query}`, "Connection: close\r\n")))).toContain(`HTTP/1.1 ${status}`)
      yield* ended
      expect(all()).toContain("api.test/x?key=<redacted>")
      expect(all()).not.toContain("S3CRET")
    })
  )

  it.live("from a resilient client, or a breaker that opens", () =>
    Effect.gen(function* () {
      const { layer, all } = record()
      yield* Effect.gen(function* () {
        const circuitBreaker = { window: { consecutive: 1 } }
        const client = ResilientClient.withPolicy(yield* HttpClient.HttpClient, yield* Policy.make({ name: "a" }))
        yield* Effect.catchCause(client.get((yield* stoppedPeer) + query), Effect.logError)
        yield* Effect.exit((yield* Policy.make({ name: "b", circuitBreaker })).protect(Effect.fail(sdkError.cause)))
        yield* settle
      }).pipe(Effect.provide(Layer.provideMerge(Layer.merge(Observability.layer(), FetchHttpClient.layer), layer)))
      expect(all()).toMatch(/Transport.*Breaker opened.*api\.test/s)
      expect(all()).not.toContain("S3CRET")
    })
  )
})
