import { describe, expect, expectTypeOf, it } from "@effect/vitest"
import { type Cause, Duration, Effect, Fiber, Latch, Layer, Queue, Schema, type Scope, Stream } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Rpc, RpcGroup, RpcSerialization, RpcServer } from "effect/rpc"
import type { RpcClientError } from "effect/rpc/RpcClientError"
import {
  Balancer,
  BulkheadFull,
  type CircuitOpen,
  Deadline,
  type DeadlineExceeded,
  Policy,
  Priority,
  type TimedOut
} from "effect-resilience"
import { Correlation, ResilientServer } from "effect-resilience/layers/http"
import { ResilientRpc } from "effect-resilience/layers/rpc"
import { captureLogs, inMemory, onSocket, until } from "../http/server/support.ts"
import { connect, type Protocol, protocols, serve } from "./support.ts"

class SoldOut extends Schema.TaggedError<SoldOut>()("SoldOut", {}) {}

const answer = { payload: { id: Schema.Int }, success: Schema.Unknown, error: SoldOut }

const Shop = RpcGroup.make(
  Rpc.make("Ask", answer),
  Rpc.make("Read", answer).pipe(ResilientRpc.idempotent(true)),
  Rpc.make("Write", answer).pipe(ResilientRpc.idempotent(false)),
  Rpc.make("Watch", { success: Schema.Unknown, error: SoldOut, stream: true })
).middleware(ResilientRpc.Guard)

type Failure = SoldOut | BulkheadFull | ResilientRpc.DependencyFailed

const one = { id: 1 }
const retry = { backoff: { initial: 0 } }
const reads = { name: "shop", idempotent: true, retry, circuitBreaker: {} } as const
const writes = { ...reads, idempotent: false } as const
const broken = Effect.fail(new ResilientRpc.DependencyFailed({ timedOut: false, retryable: true }))

const seenByHandler = Effect.all({
  left: Effect.map(Deadline.remaining, (left) => Math.min(Duration.toMillis(left), 1e9)),
  priority: Priority.current,
  id: Correlation.Id
})

/** Every method runs `handle`, and the stream gives its result and then `rest`. */
const shop = Effect.fnUntraced(function* (
  protocol: Protocol,
  handle: (run: number) => Effect.Effect<unknown, Failure>,
  options?: ResilientRpc.ServerOptions,
  rest: Stream.Stream<unknown, Failure> = Stream.empty
) {
  let runs = 0
  const run = () => Effect.suspend(() => handle(++runs))
  const Watch = () => Stream.concat(Stream.fromEffect(run()), rest)
  const server = yield* serve(Shop, Shop.toLayer({ Ask: run, Read: run, Write: run, Watch }), protocol, options)
  return { ...server, runs: () => runs }
})

describe.each(protocols)("over %s", (protocol) => {
  it.live("the deadline, priority and correlation id cross the wire", () =>
    Effect.gen(function* () {
      const { client } = yield* shop(protocol, () => seenByHandler)
      const api = ResilientRpc.withPolicy(client, yield* Policy.make({ name: "shop", timeout: 8_000 }))
      const seen = (yield* api.Ask(one).pipe(Priority.set("low"), Correlation.withId("abc"))) as { left: number }
      expect(seen).toMatchObject({ priority: "low", id: "abc" })
      expect([seen.left > 6_000, seen.left <= 7_950]).toEqual([true, true])
      // A stream outlasts the timeout, and the server's own deadline.
      expect(yield* Stream.runCollect(api.Watch(undefined, { priority: "low" }))).toMatchObject([
        { left: 1e9, priority: "low" }
      ])
    })
  )

  it.live("a caller's headers can only shorten the deadline, and raise a priority only if trusted", () =>
    Effect.gen(function* () {
      const headers = { "x-timeout-ms": "999999", "x-priority": "critical", "x-correlation-id": "a b" }
      const wary = yield* shop(protocol, () => seenByHandler)
      const seen = (yield* wary.client.Ask(one, { headers })) as { left: number }
      expect(seen).toMatchObject({ priority: "normal", id: expect.stringMatching(/^[\da-f-]{36}$/) })
      expect(seen.left).toBeLessThanOrEqual(30_000)
      expect(yield* Effect.flip(wary.client.Ask(one, { headers: { "x-timeout-ms": "0" } }))).toMatchObject({
        _tag: "DeadlineExceeded"
      })
      expect(wary.runs()).toBe(1)
      const trusting = yield* shop(protocol, () => seenByHandler, { priority: "caller" })
      expect(yield* Priority.set(trusting.client.Ask(one), "high")).toMatchObject({ priority: "high" })
    })
  )

  it.live("a declared error is an answer, and a payload that does not fit blames nobody", () =>
    Effect.gen(function* () {
      const { client, runs } = yield* shop(protocol, () => Effect.fail(new SoldOut()))
      const policy = yield* Policy.make(reads)
      const api = ResilientRpc.withPolicy(client, policy)
      expect(yield* Effect.flip(api.Ask(one))).toBeInstanceOf(SoldOut)
      expect(yield* Effect.flip(Stream.runDrain(api.Watch()))).toBeInstanceOf(SoldOut)
      yield* Effect.exit(api.Ask({ id: 0.5 }))
      expect([runs(), (yield* policy.snapshot).circuitBreaker]).toMatchObject([2, { successful: 2, failed: 0 }])
    })
  )

  it.live.each([
    ["Ask", reads, undefined, 3],
    ["Ask", writes, undefined, 1],
    ["Read", writes, undefined, 3],
    ["Write", reads, undefined, 1],
    ["Write", reads, true, 3]
  ] as const)(
    "%# whether a call is repeated follows the call, then the RPC, then the policy",
    ([tag, options, idempotent, sent]) =>
      Effect.gen(function* () {
        const { client, runs } = yield* shop(protocol, () => broken)
        const api = ResilientRpc.withPolicy(client, yield* Policy.make(options as typeof reads))
        // The first call of a method is made before its definition is known.
        yield* Effect.replicateEffect(Effect.flip(api[tag](one, { idempotent })), 2)
        expect(runs()).toBe(2 * sent)
      })
  )

  it.live("a write is not hedged, even on its first call, and a read is", () =>
    Effect.gen(function* () {
      const { client } = yield* shop(protocol, () => Effect.as(Effect.sleep(60), 0))
      const policy = yield* Policy.make({ name: "shop", idempotent: true, hedge: { after: 5, maxHedges: 1 } })
      const api = ResilientRpc.withPolicy(client, policy)
      const twice = (tag: "Read" | "Write") => Effect.replicateEffect(api[tag](one), 2)
      yield* twice("Write")
      expect((yield* policy.snapshot).hedge?.sent).toBe(0)
      yield* twice("Read")
      expect((yield* policy.snapshot).hedge?.sent).toBe(1)
    })
  )

  it.live("a write that the guard refuses is overload, and is repeated", () =>
    Effect.gen(function* () {
      const release = yield* Latch.make()
      const { client, runs } = yield* shop(protocol, (run) => Effect.as(release.await, run), {
        guard: { maxConcurrent: 1 }
      })
      const first = yield* Effect.forkChild(client.Ask(one))
      yield* until(Effect.sync(() => runs() === 1))
      const policy = yield* Policy.make(writes)
      expect(yield* Effect.flip(ResilientRpc.withPolicy(client, policy).Write(one))).toBeInstanceOf(BulkheadFull)
      expect(yield* policy.snapshot).toMatchObject({ retry: { retries: 2 }, circuitBreaker: { failed: 1 } })
      yield* Effect.andThen(release.open, Fiber.join(first))
      expect(yield* client.Write(one)).toBe(2)
    })
  )

  it.live("a refusal that the handler meets does not pass for the guard's", () =>
    Effect.gen(function* () {
      const { client, runs } = yield* shop(protocol, () => Effect.fail(new BulkheadFull({ policy: "db" })))
      const error = yield* Effect.flip(ResilientRpc.withPolicy(client, yield* Policy.make(writes)).Write(one))
      expect([error._tag, runs()]).toEqual(["RpcDependencyFailed", 1])
    })
  )

  it.live("retries do not multiply through three services", () =>
    Effect.gen(function* () {
      const last = yield* shop(protocol, () => broken)
      const inFrontOf = Effect.fnUntraced(function* ({ client }: typeof last) {
        const api = ResilientRpc.withPolicy(client, yield* Policy.make(reads))
        return yield* shop(protocol, () => ResilientRpc.answerErrors(api.Read(one)))
      })
      const first = yield* Effect.flatMap(Effect.flatMap(inFrontOf(last), inFrontOf), inFrontOf)
      expect(yield* Effect.flip(first.client.Read(one))).toMatchObject({ _tag: "RpcDependencyFailed" })
      expect(last.runs()).toBe(3)
    })
  )

  it.live("a write is not repeated when its connection breaks, and is when it finds none", () =>
    Effect.gen(function* () {
      const { client, runs, crash } = yield* shop(protocol, () => Effect.never)
      const policy = yield* Policy.make(writes)
      const write = Effect.flip(ResilientRpc.withPolicy(client, policy).Write(one))
      const cut = yield* Effect.forkChild(write)
      yield* Effect.andThen(until(Effect.sync(() => runs() === 1)), crash)
      expect([(yield* Fiber.join(cut))._tag, (yield* policy.snapshot).retry?.retries]).toEqual(["RpcClientError", 0])
      expect([(yield* write)._tag, (yield* policy.snapshot).retry?.retries]).toEqual(["RpcClientError", 2])
    })
  )

  it.live("a handler that the server interrupts is a failure, and does not interrupt its caller", () =>
    Effect.gen(function* () {
      const { client } = yield* shop(protocol, (run) => (run === 1 ? Effect.interrupt : Effect.succeed(run)))
      expect(yield* ResilientRpc.withPolicy(client, yield* Policy.make(reads)).Read(one)).toBe(2)
    })
  )

  it.live("a stream is retried only before its first element, and holds its permit until it is dropped", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ ...reads, bulkhead: { maxConcurrent: 1 } })
      const handle = (run: number) => (run === 1 ? broken : Effect.succeed(run))
      const breaks = yield* shop(protocol, handle, {}, Stream.fromEffect(Effect.delay(broken, 20)))
      yield* Effect.flip(Stream.runDrain(ResilientRpc.withPolicy(breaks.client, policy).Watch()))
      expect(breaks.runs()).toBe(2)

      const stopped = yield* Latch.make()
      const endless = yield* shop(protocol, Effect.succeed, {}, Stream.ensuring(Stream.never, stopped.open))
      yield* Effect.scoped(
        Effect.gen(function* () {
          const queue = yield* ResilientRpc.withPolicy(endless.client, policy).Watch(undefined, { asQueue: true })
          expect([yield* Queue.take(queue), (yield* policy.bulkhead.snapshot).inFlight]).toEqual([1, 1])
        })
      )
      yield* stopped.await
      expect((yield* policy.bulkhead.snapshot).inFlight).toBe(0)
    })
  )

  it.live("a balancer takes writes and streams past a replica that is down", () =>
    Effect.gen(function* () {
      const [down, up] = [yield* shop(protocol, Effect.succeed), yield* shop(protocol, Effect.succeed)]
      yield* Effect.andThen(down.crash, Effect.flip(down.client.Ask(one)))
      const balancer = yield* Balancer.make({ ...writes, targets: [down.client, up.client] })
      const api = ResilientRpc.withPolicy(Shop, balancer)
      yield* Effect.replicateEffect(Effect.andThen(api.Write(one), Stream.runDrain(api.Watch())), 6)
      expect([down.runs(), up.runs()]).toEqual([0, 12])
    })
  )
})

it.live("an HTTP server answers 502 or 504 for a failed RPC", () =>
  Effect.gen(function* () {
    const [failing, hung] = [
      yield* shop("http", () => broken),
      yield* shop("http", () => Effect.never, { deadline: 20 })
    ]
    const ask = ({ client }: typeof hung) => Effect.as(client.Ask(one), HttpServerResponse.empty())
    const { send } = yield* inMemory(
      HttpRouter.addAll([
        HttpRouter.route("GET", "/piped", ResilientServer.answerErrors(ask(failing))),
        HttpRouter.route("GET", "/hung", ResilientServer.answerErrors(ask(hung))),
        HttpRouter.route("GET", "/plain", ask(failing))
      ])
    )
    const status = (path: string) => Effect.map(send(path), ({ status }) => status)
    expect([yield* status("/piped"), yield* status("/hung")]).toEqual([502, 504])
    yield* failing.crash
    expect([yield* status("/piped"), yield* status("/plain")]).toEqual([502, 502])
  }).pipe(Effect.provide(captureLogs().layer))
)

it.live("a WebSocket outlasts an HTTP server's deadline, and a request that only asks for one does not", () =>
  Effect.gen(function* () {
    const Slow = RpcGroup.make(Rpc.make("Wait")).middleware(ResilientRpc.Guard)
    const routes = RpcServer.layerHttp({ group: Slow, path: "/rpc" }).pipe(
      Layer.provide([
        Slow.toLayer({ Wait: () => Effect.sleep(300) }),
        ResilientRpc.layerServer(),
        RpcSerialization.layerNdjson
      ]),
      Layer.merge(HttpRouter.add("GET", "/hangs", Effect.never))
    )
    const { url, statusFrom } = yield* onSocket(routes, { deadline: 200 })
    expect(yield* (yield* connect(Slow, "websocket", `${url}/rpc`)).Wait()).toBeUndefined()
    expect(yield* statusFrom("127.0.0.1", "/hangs", { headers: { upgrade: "websocket" } })).toBe(504)
  }).pipe(Effect.provide(captureLogs().layer))
)

it.live("a bad option fails the server's Layer", () =>
  Effect.gen(function* () {
    const error = yield* Effect.flip(shop("http", Effect.succeed, { deadline: -1 }))
    expect(error).toMatchObject({ _tag: "InvalidPolicy", problems: [{ option: "deadline" }] })
  })
)

it.live("each method has its own errors and the policy's, and no others", () =>
  Effect.gen(function* () {
    class Breaker extends Policy.Service<Breaker>()("shop", { circuitBreaker: {} }) {}
    type Errors = Failure | RpcClientError | DeadlineExceeded | TimedOut | CircuitOpen
    const api = ResilientRpc.withPolicy((yield* shop("http", Effect.succeed)).client, Breaker)
    expectTypeOf(api.Ask(one)).toEqualTypeOf<Effect.Effect<unknown, Errors, Breaker>>()
    expectTypeOf(api.Ask(one, { discard: true })).toEqualTypeOf<Effect.Effect<void, Errors, Breaker>>()
    expectTypeOf(api.Watch()).toEqualTypeOf<Stream.Stream<unknown, Errors, Breaker>>()
    expectTypeOf(api.Watch(undefined, { asQueue: true })).toEqualTypeOf<
      Effect.Effect<Queue.Dequeue<unknown, Errors | Cause.Done>, never, Breaker | Scope.Scope>
    >()
    expect(yield* Effect.provide(api.Ask(one), Breaker.layer)).toBe(1)
  })
)
