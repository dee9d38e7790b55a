// The sockets are real, but the policies' clock is the test's.
import { describe, expect } from "@effect/vitest"
import { Duration, Effect, Fiber, Layer, Option, Queue, Schema, Stream } from "effect"
import { AiError, LanguageModel, Prompt, type Response, Tool, Toolkit } from "effect/ai"
import { Balancer, Fallback, Outcome, Policy } from "effect-resilience"
import { ResilientAi } from "effect-resilience/layers/ai"
import * as H from "../../support/harness.ts"
import { type Answer, callsTool, fails, hangs, makeModel, says, startProvider, streams } from "./provider.ts"

const { test } = H
const defaults = { name: "llm", idempotent: true, timeout: 10_000, retry: { backoff: H.fixed(0) }, circuitBreaker: {} }

const ask = Effect.map(LanguageModel.generateText({ prompt: "Hello" }), ({ text }) => text)
const parts = LanguageModel.streamText({ prompt: "Hello" })
const textOf = (stream: Stream.Stream<Response.AnyPart, AiError.AiError, LanguageModel.LanguageModel>) =>
  Stream.map(
    Stream.filter(stream, (part): part is Response.TextDeltaPart => part.type === "text-delta" && part.delta !== ""),
    ({ delta }) => delta
  )
const read = Stream.mkString(textOf(parts))

const reasonOf = <A, R>(call: Effect.Effect<A, AiError.AiError, R>) =>
  Effect.map(Effect.flip(call), ({ reason }) =>
    [reason._tag, (reason.cause as { _tag?: string } | undefined)?._tag].filter(Boolean).join(" ")
  )

const setUp = Effect.fnUntraced(function* (
  answers: Array<Answer>,
  given: Policy.Options = {},
  options?: ResilientAi.Options
) {
  const provider = yield* startProvider(...answers)
  const policy: Policy.Policy<unknown> = yield* Policy.make({
    ...defaults,
    ...given,
    idempotent: given.idempotent ?? true
  })
  const layer = Layer.merge(
    ResilientAi.layer(policy, options),
    Layer.succeed(LanguageModel.LanguageModel, provider.model)
  )
  const failures = Effect.map(policy.snapshot, ({ circuitBreaker }) => circuitBreaker?.failed)
  return { ...provider, policy, failures, protect: Effect.provide(yield* Layer.build(layer)) }
})

const Tools = Toolkit.make(
  Tool.make("charge", { parameters: Schema.Struct({ cents: Schema.Number }), success: Schema.String })
)
const makeTools = Effect.gen(function* () {
  const charges: Array<number> = []
  const charge = ({ cents }: { cents: number }) => Effect.sync(() => `receipt ${charges.push(cents)}`)
  return { charges, toolkit: yield* Effect.provide(Tools, Tools.toLayer({ charge })) }
})

describe("a request", () => {
  test("is retried after a 529 or a 500, under a policy's service", function* () {
    class Llm extends Policy.Service<Llm>()("llm", { idempotent: true, retry: defaults.retry }) {}
    const { model, requests } = yield* startProvider(fails(529), fails(500), says("Hi"))
    const text = yield* ask.pipe(
      Effect.provideService(LanguageModel.LanguageModel, model),
      Effect.provide(Layer.provide(ResilientAi.layer(Llm), Llm.layer))
    )
    expect([text, requests.length]).toEqual(["Hi", 3])
  })

  for (const [status, code, reason, failed] of [
    [400, "", "InvalidRequestError", 0],
    [404, "model_not_found", "InvalidRequestError", 0],
    [401, "", "AuthenticationError", 0],
    [429, "insufficient_quota", "QuotaExhaustedError", 1]
  ] as const) {
    test(`is not retried after a ${status} ${code}`, function* () {
      const { protect, requests, failures } = yield* setUp([fails(status, code)])
      expect([yield* reasonOf(protect(ask)), requests.length, yield* failures]).toEqual([reason, 1, failed])
    })
  }

  const quota = {
    "x-ratelimit-remaining-requests": "9",
    "x-ratelimit-reset-requests": "30s",
    "x-ratelimit-remaining-tokens": "0",
    "x-ratelimit-reset-tokens": "6.5s"
  }
  for (const [headers, wait] of [
    [quota, 6_500],
    [{ ...quota, "retry-after-ms": "1200" }, 1_200]
  ] as const) {
    test(`waits the ${wait} ms that a 429's headers ask for`, function* () {
      const { protect, policy } = yield* setUp([fails(429, "rate_limit_exceeded", headers), says("Hi")])
      const retrying = yield* H.start(Stream.runHead(policy.events))
      const call = yield* Effect.forkChild(protect(ask))
      expect(yield* Fiber.join(retrying.fiber)).toMatchObject(Option.some({ delay: Duration.millis(wait) }))
      yield* H.advance(wait)
      expect(yield* Fiber.join(call)).toBe("Hi")
    })
  }

  test("that times out has its socket closed, and fails with an AiError that a fallback knows", function* () {
    const { protect, arrival } = yield* setUp([hangs], { retry: undefined })
    const call = yield* Effect.forkChild(Effect.flip(protect(ask)))
    const closed = yield* arrival
    yield* H.advance(10_000)
    yield* closed.await
    const error = yield* Fiber.join(call)
    expect([AiError.isAiError(error), Outcome.ofError(error)]).toEqual([true, "transient"])
    expect(
      yield* Fallback.protect(
        Effect.fail(error),
        Fallback.orElse(({ _tag }) => Effect.succeed(_tag))
      )
    ).toBe("TimedOut")
  })

  test("that the policy refuses is never sent, and says nothing of the provider", function* () {
    const { protect, policy, requests } = yield* setUp([says("Hi")])
    yield* policy.circuitBreaker?.forceOpen ?? Effect.void
    for (const call of [ask, read]) expect(yield* reasonOf(protect(call))).toBe("RequestRejectedError CircuitOpen")
    expect([Outcome.ofError(yield* Effect.flip(protect(ask))), requests]).toEqual(["ignored", []])
  })

  test("is read rightly from a provider that builds its own errors", function* () {
    const { protect, failures } = yield* setUp([])
    const http = { body: '{"error":{"code":"insufficient_quota"}}' }
    const reasons = [
      new AiError.InvalidOutputError({ description: "no JSON" }),
      AiError.reasonFromHttpStatus({ status: 429, http })
    ]
    for (const [index, reason] of reasons.entries()) {
      const peer = H.dependency(Effect.fail(AiError.make({ module: "Test", method: "test", reason })))
      const model = yield* LanguageModel.make({
        generateText: () => peer.call as never,
        streamText: () => Stream.empty
      })
      yield* Effect.flip(protect(model.generateText({ prompt: "Hello" })))
      expect([peer.starts.length, yield* failures]).toEqual([1, index])
    }
  })

  test("bad options fail the layer", function* () {
    const layer = ResilientAi.layer(yield* Policy.make(defaults as Policy.Options & typeof defaults), {
      idleTimeout: -1
    })
    expect((yield* Effect.flip(Layer.build(layer))).message).toContain("idleTimeout is -1")
  })
})

describe("a tool", () => {
  test("runs once though the request is retried, and outside the timeout and the bulkhead", function* () {
    const { protect, requests } = yield* setUp([fails(529), callsTool, says("Hi")], {
      bulkhead: { maxConcurrent: 1, maxQueue: 0 }
    })
    const answers: Array<string> = []
    const charge = () =>
      H.advance(60_000).pipe(
        Effect.andThen(protect(ask)),
        Effect.tap((text) => Effect.sync(() => answers.push(text)))
      )
    const toolkit = yield* Effect.provide(Tools, Tools.toLayer({ charge }))
    const { toolResults } = yield* protect(LanguageModel.generateText({ prompt: "Pay", toolkit }))
    expect([toolResults.map(({ result }) => result), answers, requests.length]).toEqual([["Hi"], ["Hi"], 3])
  })

  test("runs once in a stream that then breaks", function* () {
    const { protect, requests } = yield* setUp([fails(529), streams(["tool", "Done"], "stall")])
    const { toolkit, charges } = yield* makeTools
    const stream = LanguageModel.streamText({ prompt: "Pay", toolkit })
    const call = Stream.runForEach(stream, ({ type }) => (type === "tool-result" ? H.advance(10_000) : Effect.void))
    expect([yield* reasonOf(protect(call)), charges, requests.length]).toEqual([
      "InternalProviderError TimedOut",
      [5],
      2
    ])
  })

  test("that runs at the provider is sent again only if it was turned away, or is read-only", function* () {
    const tool = Tool.providerDefined({ id: "test.deploy", customName: "Deploy", providerName: "deploy" })()
    for (const [deploy, sent] of [
      [tool, 2],
      [tool.annotate(Tool.Readonly, true), 3]
    ] as const) {
      const { protect, requests } = yield* setUp([fails(529), fails(500), says("Hi")])
      yield* Effect.exit(protect(LanguageModel.generateText({ prompt: "Ship", toolkit: Toolkit.make(deploy) })))
      expect(requests).toHaveLength(sent)
    }
  })
})

describe("a stream", () => {
  const timeouts = { firstTokenTimeout: 20_000, idleTimeout: 3_000 }

  test("is retried unseen until its first token", function* () {
    const { protect } = yield* setUp([fails(529), streams([], "error"), streams(["a", "b"])])
    const types = (yield* protect(Stream.runCollect(parts))).map(({ type }) => type)
    expect(types).toEqual(["response-metadata", "text-start", ...H.repeated(3, "text-delta"), "finish"])
  })

  test("that stalls before its first token is closed and retried", function* () {
    const { protect, arrival, requests } = yield* setUp([streams([], "stall"), streams(["a", "b"])], {}, timeouts)
    const call = yield* Effect.forkChild(protect(read))
    const closed = yield* arrival
    yield* H.advance(19_999)
    expect([closed.isOpen(), requests.length]).toEqual([false, 1])
    yield* H.advance(1)
    yield* closed.await
    expect(yield* Fiber.join(call)).toBe("ab")
  })

  test("that stalls later is closed and counted, but not retried", function* () {
    const { protect, arrival, requests, failures } = yield* setUp([streams(["a"], "stall")], {}, timeouts)
    const seen = yield* Queue.unbounded<string>()
    const call = yield* Effect.forkChild(
      reasonOf(protect(Stream.runForEach(textOf(parts), (text) => Queue.offer(seen, text))))
    )
    yield* Effect.andThen(Queue.take(seen), H.settle)
    yield* H.advance(3_000)
    yield* (yield* arrival).await
    expect([yield* Fiber.join(call), requests.length, yield* failures]).toEqual([
      "InternalProviderError TimedOut",
      1,
      1
    ])
  })

  test("that fails after its first token is not retried", function* () {
    const { protect, requests } = yield* setUp([streams(["a"], "error")])
    expect([yield* reasonOf(protect(read)), requests.length]).toEqual(["InternalProviderError", 1])
  })

  test("that is dropped or interrupted closes its socket and frees its permit", function* () {
    const { protect, arrival, failures } = yield* setUp([streams(["a"], "stall")], {
      bulkhead: { maxConcurrent: 1, maxQueue: 0 }
    })
    const call = yield* Effect.forkChild(protect(read))
    const closed = yield* arrival
    yield* Fiber.interrupt(call)
    yield* closed.await
    expect(yield* protect(Stream.mkString(Stream.take(textOf(parts), 1)))).toBe("a")
    yield* (yield* arrival).await
    expect(yield* failures).toBe(0)
  })

  test("is retried after an early error part that tells of overload, and keeps any other part", function* () {
    const { protect } = yield* setUp([])
    const start = { type: "text-start", id: "text" } as const
    const error = (type: string) => [start, { type: "error", error: { type } }] as const
    const runs = [error("overloaded_error"), error("invalid_request_error"), [start]]
    const model = yield* LanguageModel.make({
      generateText: () => Effect.succeed([]),
      streamText: () => Stream.fromIterable(runs.shift() ?? [])
    })
    const collect = protect(Stream.runCollect(model.streamText({ prompt: "Hello" })))
    expect(yield* collect).toMatchObject(error("invalid_request_error"))
    expect(yield* collect).toMatchObject([start])
  })
})

describe("tokens", () => {
  const limited = {
    rateLimit: { limit: 100, per: "1 hour", also: { tokens: { limit: 300, per: "1 hour" } } }
  } as const

  for (const [kind, answer, call] of [
    ["request", says("Hi"), ask],
    ["stream", streams(["Hi"]), read]
  ] as const) {
    test(`a ${kind} reserves an estimate, and settles for what it used`, function* () {
      const { protect, requests } = yield* setUp([answer], limited, { estimate: () => ({ input: 50, output: 150 }) })
      // Each uses 42, so a fourth finds 174 left of the 200 that it would reserve.
      expect(yield* H.resultsOf(3, protect(call))).toEqual(H.repeated(3, "Hi"))
      expect([yield* reasonOf(protect(call)), requests.length]).toEqual(["RequestRejectedError RateLimited", 3])
    })
  }

  test("a reservation holds while its stream runs, and stands if no usage comes", function* () {
    const { protect, arrival } = yield* setUp([streams(["a"], "stall")], limited)
    const first = yield* Effect.forkChild(protect(read))
    yield* arrival
    expect(yield* reasonOf(protect(read))).toBe("RequestRejectedError RateLimited")
    yield* Fiber.interrupt(first)
    expect(yield* reasonOf(protect(read))).toBe("RequestRejectedError RateLimited")
  })

  test("input and output can have a limit each", function* () {
    const also = {
      inputTokens: { limit: 1_000, per: "1 hour" },
      outputTokens: { limit: 270, per: "1 hour" }
    } as const
    const { protect } = yield* setUp([says("Hi")], { rateLimit: { ...limited.rateLimit, also } })
    yield* Effect.replicateEffect(protect(ask), 2)
    expect(yield* Effect.flip(protect(ask))).toMatchObject({ reason: { cause: { limit: "outputTokens" } } })
  })

  test("the estimate counts text and tools by length, and a file whatever its size", function* () {
    const file = { type: "file", mediaType: "image/png", data: new Uint8Array(5_000_000) } as const
    const prompt = Prompt.make([{ role: "user", content: [{ type: "text", text: "word".repeat(500) }, file] }])
    const estimate = (tools: Array<Tool.Any>) => ResilientAi.estimateTokens({ prompt, tools })
    expect(estimate([])).toEqual({ input: 1_504, output: 256 })
    expect(estimate([Tools.tools.charge]).input).toBeGreaterThan(1_520)
  })
})

describe("a balancer of models", () => {
  const balance = Effect.fnUntraced(function* (
    primary: LanguageModel.LanguageModel,
    standby: LanguageModel.LanguageModel
  ) {
    const balancer = yield* Balancer.make({
      ...defaults,
      targets: [{ name: "primary", model: primary }],
      standby: [{ name: "standby", model: standby }]
    })
    return Effect.provide(yield* Layer.build(ResilientAi.layer(balancer)))
  })

  for (const [trouble, answer] of Object.entries({
    overload: fails(529),
    "a rate limit with a long wait": fails(429, "rate_limit_exceeded", { "retry-after": "120" }),
    "an outage": fails(500),
    "a dropped connection": ((response) => void response.destroy()) as Answer,
    "an exhausted quota": fails(429, "insufficient_quota")
  })) {
    test(`fails over on ${trouble}`, function* () {
      for (const [call, good] of [
        [ask, says("Hi")],
        [read, streams(["Hi"])]
      ] as const) {
        const [primary, standby] = [yield* startProvider(answer), yield* startProvider(good)]
        expect(yield* (yield* balance(primary.model, standby.model))(call)).toBe("Hi")
        expect([primary.requests.length, standby.requests]).toEqual([1, primary.requests])
        expect(standby.requests[0]?.messages).toEqual([{ role: "user", content: "Hello" }])
      }
    })
  }

  test("keeps to the wait once no model is left to try", function* () {
    const limited = fails(429, "rate_limit_exceeded", { "retry-after": "120" })
    const [primary, standby] = [yield* startProvider(limited), yield* startProvider(limited)]
    const error = yield* Effect.flip((yield* balance(primary.model, standby.model))(ask))
    expect([H.millis(error.retryAfter), primary.requests.length, standby.requests.length]).toEqual([120_000, 1, 1])
  })

  test("never fails over on a bad request", function* () {
    const [primary, standby] = [yield* startProvider(fails(400)), yield* startProvider(says("Hi"))]
    const protect = yield* balance(primary.model, standby.model)
    for (const call of H.repeated(15, [ask, read]).flat())
      expect(yield* reasonOf(protect(call))).toBe("InvalidRequestError")
    expect([primary.requests.length, standby.requests.length]).toEqual([30, 0])
  })

  test("sends the tools to each target, and runs one once", function* () {
    const [primary, standby] = [yield* startProvider(fails(529)), yield* startProvider(callsTool)]
    const { toolkit, charges } = yield* makeTools
    yield* (yield* balance(primary.model, standby.model))(LanguageModel.generateText({ prompt: "Pay", toolkit }))
    expect([charges, standby.requests[0]?.tools]).toMatchObject([[5], [{ function: { name: "charge" } }]])
  })

  test("an object is decoded by the model that wrote it", function* () {
    const [primary, standby] = [
      yield* startProvider(fails(529)),
      yield* startProvider(says('"{\\"n\\":1}"'), says("{"))
    ]
    const asText = yield* makeModel(standby.url, (schema) => ({ codec: Schema.fromJsonString(schema), jsonSchema: {} }))
    const protect = yield* balance(primary.model, asText)
    const call = protect(LanguageModel.generateObject({ prompt: "Count", schema: Schema.Struct({ n: Schema.Number }) }))
    const { value, usage } = yield* call
    expect([value, usage.outputTokens.total]).toEqual([{ n: 1 }, 12])
    expect(yield* reasonOf(call)).toBe("StructuredOutputError")
  })

  test("takes bare models, and refuses other targets", function* () {
    const { model } = yield* startProvider(says("Hi"))
    class Models extends Balancer.Service<Models>()("models", { targets: [model] }) {}
    expect(yield* Effect.provide(ask, Layer.provide(ResilientAi.layer(Models), Models.layer))).toBe("Hi")
    const urls = yield* Balancer.make({ name: "urls", targets: ["http://a"] })
    // @ts-expect-error
    const wrong: Layer.Layer<LanguageModel.LanguageModel> = ResilientAi.layer(urls)
    expect(String(yield* Effect.exit(Effect.provide(ask, wrong)))).toContain("LanguageModel.make")
  })
})
