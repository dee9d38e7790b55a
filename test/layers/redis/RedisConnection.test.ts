import { execFile } from "node:child_process"
import { inspect, promisify } from "node:util"
import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Latch, Layer, Logger, Queue, Redacted } from "effect"
import { Redis } from "effect/persistence"
import { RedisConnection, RedisSharing } from "effect-resilience/layers/redis"
import { waitAtStart } from "../../../layers/redis/connection/start.ts"
import { describeWithRedis } from "../../support/redis.ts"
import { startProxy } from "./proxy.ts"
import { command, eventually, whileDown, whileHung, withOwnRedis } from "./support.ts"

const connect = Effect.fnUntraced(function* (options: RedisConnection.Options) {
  const logs: Array<string> = []
  const logger = Logger.layer([Logger.make(({ message, cause }) => void logs.push(inspect([message, cause])))])
  const redis = Context.get(yield* Layer.build(Layer.provide(RedisConnection.layer(options), logger)), Redis.Redis)
  const failure = (...words: [string, ...Array<string>]) =>
    Effect.map(Effect.flip(redis.send(...words)), (error) => inspect(error, { depth: 9 }))
  return { ...redis, logs, failure, connected: eventually(Effect.isSuccess(redis.send("PING"))) }
})

it.effect.each([
  ["no scheme", { url: "user:s3cret@127.0.0.1:1" }, "url"],
  ["another scheme", { url: "http://:s3cret@127.0.0.1:1" }, "url"],
  ["an unescaped slash", { url: "redis://:s3cret/x@127.0.0.1:1" }, "url"],
  ["an unescaped hash", { url: "redis://localhost:1#s3cret@127.0.0.1:1" }, "url"],
  ["an unescaped percent sign", { url: "redis://:s3cret%@127.0.0.1:1" }, "url"],
  ["a misspelt option", { url: "redis://127.0.0.1:1", password: "s3cret" }, "password"],
  ["a bare URL", "redis://:s3cret@127.0.0.1:1", "url"],
  ["TLS options without TLS", { url: "redis://127.0.0.1:1", tls: { key: "s3cret" } }, "tls"]
] as const)("refuses %s, also under RedisSharing, and quotes no secret", ([, options, option]) =>
  Effect.gen(function* () {
    const client = RedisConnection.layer(options as never)
    for (const layer of [client, RedisSharing.layer({ client, expectedReplicas: 2 })]) {
      const error = yield* Effect.flip(Layer.build(layer))
      expect(error).toMatchObject({ policy: "RedisConnection", problems: [{ option }] })
      expect(inspect(error, { depth: 9 })).not.toContain("s3cret")
    }
  })
)

it("loads without the package redis, and names it when a connection is built", async () => {
  const program = `
    import { registerHooks } from "node:module"
    registerHooks({ resolve: (name, context, next) => next(name === "redis" ? "absent-redis" : name, context) })
    const [Effect, Layer] = [await import("effect/Effect"), await import("effect/Layer")]
    const { RedisConnection } = await import("effect-resilience/layers/redis")
    const build = Layer.build(RedisConnection.layer({ url: "redis://127.0.0.1:1" }))
    console.log((await Effect.runPromise(Effect.scoped(Effect.flip(build)))).message)`
  const flags = ["--conditions=effect-resilience-source", "--input-type=module", "--eval", program]
  expect((await promisify(execFile)(process.execPath, flags)).stdout).toContain("npm install redis")
})

it.live("does not let one long turn of the event loop use up the wait at the start", () =>
  Effect.gen(function* () {
    const connected = yield* Latch.make()
    const loadCode = Effect.sync(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150))
    yield* Effect.forkChild(Effect.andThen(loadCode, Effect.delay(connected.open, 1)))
    yield* waitAtStart(connected.await, 100)
    expect(connected.isOpen()).toBe(true)
  })
)

describeWithRedis("RedisConnection.layer", (redis) => {
  withOwnRedis("starts while Redis is down, connects later, and never sends what failed meanwhile", (own) =>
    Effect.gen(function* () {
      const started = Effect.tap(connect({ url: own.url }), ({ failure, logs }) =>
        Effect.andThen(failure("SET", "early", "1"), eventually(Effect.sync(() => logs.length > 0)))
      )
      const { connected, failure, send, logs } = yield* whileDown(own, started)
      yield* connected
      expect(logs).toEqual([expect.stringContaining("ECONNREFUSED"), expect.stringContaining("connected to")])
      yield* whileDown(own, Effect.replicateEffect(failure("SET", "later", "1"), 3))
      yield* connected
      expect(yield* send("EXISTS", "early", "later")).toBe(0)
      // Once it answers again, it does not stop to replace the client that broke.
      yield* Effect.timeoutOption(Effect.forever(send("PING")), 600)
    })
  )

  withOwnRedis("gives up on a hung server, on a reserved connection too, and then sends it nothing more", (own) =>
    Effect.gen(function* () {
      const { connected, failure, send, reserve } = yield* connect({ url: own.url, timeout: 300 })
      yield* connected
      const blocked = yield* Effect.forkChild(Effect.flip((yield* reserve).send("BLPOP", "nothing", "0")))
      const hung = Effect.gen(function* () {
        expect(yield* failure("PING")).toContain("no answer in 300 ms")
        yield* Fiber.join(blocked)
        yield* failure("SET", "hung", "1")
        yield* (yield* connect({ url: own.url, timeout: 100 })).failure("SET", "hung", "1")
      })
      yield* whileHung(own, hung)
      yield* connected
      expect(yield* send("EXISTS", "hung")).toBe(0)
    })
  )

  withOwnRedis("lets a reserved connection wait past the timeout, and keeps a subscription through a restart", (own) =>
    Effect.gen(function* () {
      const { connected, reserve, subscribe } = yield* connect({ url: own.url, timeout: 400 })
      yield* connected
      expect(yield* (yield* reserve).send("BLPOP", "nothing", "0.5")).toBeNull()
      const messages = yield* subscribe("news")
      yield* whileDown(own, Effect.sleep(400))
      yield* eventually(Effect.map(command(own, "PUBLISH", "news", "back"), (receivers) => receivers === 1))
      expect(yield* Queue.take(messages)).toEqual({ channel: "news", message: "back" })
    })
  )

  it.live("does not blame Redis for a pause of this process", () =>
    Effect.gen(function* () {
      const { connected, send } = yield* connect({ url: redis().url, timeout: 400 })
      yield* connected
      const reply = yield* Effect.forkChild(send("PING"), { startImmediately: true })
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 450)
      expect(yield* Fiber.join(reply)).toBe("PONG")
    })
  )

  it.live("uses the URL's user, escaped password and database, and closes with its scope", () =>
    Effect.gen(function* () {
      yield* command(redis(), "ACL", "SETUSER", "app", "on", ">p@ss/w", "~*", "+@all", "-@dangerous")
      const url = Redacted.make(` redis://app:p%40ss%2Fw@127.0.0.1:${redis().port}/3\n`)
      const session = Effect.flatMap(connect({ url }), ({ send, connected }) =>
        Effect.andThen(connected, send("CLIENT", "INFO"))
      )
      expect(yield* Effect.scoped(session)).toMatch(/db=3 .*user=app/)
      yield* eventually(Effect.map(command(redis(), "CLIENT", "LIST"), (list) => !String(list).includes("user=app")))
    })
  )

  it.live("says why a login fails, without the password, even where the server repeats it", () =>
    Effect.gen(function* () {
      const noAuth = yield* startProxy(redis().port, (request) => request.replace("AUTH", "HTUA"))
      for (const [{ url }, reason] of [
        [redis(), "WRONGPASS"],
        [noAuth, "unknown command"]
      ] as const) {
        const { logs, failure } = yield* connect({ url: url.replace("//", "//nobody:s3cret@") })
        yield* eventually(Effect.sync(() => logs.length > 0))
        for (const text of [logs.join(), yield* failure("PING")]) {
          expect(text).toContain(reason)
          expect(text).not.toContain("s3cret")
        }
      }
    })
  )
})
