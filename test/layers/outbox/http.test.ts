import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Schedule, Schema } from "effect"
import { FetchHttpClient, HttpClient, HttpRouter, HttpServer, HttpServerResponse } from "effect/http"
import { Policy } from "effect-resilience"
import { Outbox, OutboxFull, OutboxStore } from "effect-resilience/layers/outbox"
import { temporaryFolder } from "../../support/databases.ts"
import { eventually, loopback, serve, silently } from "../http/idempotency/harness.ts"

class Mail extends Policy.Service<Mail>()("mail", { circuitBreaker: {} }) {}

class Notices extends Outbox.Service<Notices>()("notices", {
  schema: Schema.Struct({ url: Schema.String }),
  policy: Mail,
  schedule: Schedule.spaced(0),
  deliver: ({ url }, { key }) => HttpClient.post(url, { headers: { "idempotency-key": key } })
}) {}

it.live("takes only a 2xx for a delivery, and keeps its file across a restart", () =>
  Effect.gen(function* () {
    const statuses = [400, 503, 500, 202]
    const keys: Array<string | undefined> = []
    const mail = HttpRouter.add("POST", "/", ({ headers }) => {
      keys.push(headers["idempotency-key"])
      return Effect.succeed(HttpServerResponse.text("body", { status: statuses.shift() }))
    })
    yield* Layer.build(HttpRouter.serve(mail, { disableLogger: true }))
    const url = HttpServer.formatAddress((yield* HttpServer.HttpServer).address)
    const store = OutboxStore.layerSqlite({
      filename: join(yield* temporaryFolder, "new", "outbox.sqlite"),
      pollEvery: 20
    })
    const process = Effect.provide(Notices.layer.pipe(Layer.provideMerge([Mail.layer, store, FetchHttpClient.layer])))

    yield* Effect.gen(function* () {
      expect(yield* Effect.flip(Notices.send({ url }, { key: "bad" }))).toMatchObject({ response: { status: 400 } })
      yield* (yield* Mail).circuitBreaker.forceOpen
      expect((yield* Notices.send({ url }, { key: "k" }))._tag).toBe("Accepted")
    }).pipe(process)
    const stats = yield* process(Notices.use((outbox) => eventually(outbox.stats, ({ depth }) => depth === 0)))
    expect([stats.deadLetters, keys]).toEqual([0, ["bad", "k", "k", "k"]])
  }).pipe(Effect.scoped, Effect.provide(loopback), silently)
)

it.live("a full outbox is a 503 to the caller of a route", () =>
  Effect.gen(function* () {
    const post = yield* serve(HttpRouter.add("POST", "/charges", Effect.fail(new OutboxFull({ outbox: "notices" }))))
    expect(yield* post(undefined)).toMatchObject({ status: 503, json: { code: "outbox-full", retryable: true } })
  }).pipe(silently)
)

it.live("refuses a database that would end with the process, and names every wrong option", () =>
  Effect.gen(function* () {
    for (const filename of ["", ":memory:"]) {
      expect((yield* Effect.flip(Layer.build(OutboxStore.layerSqlite({ filename })))).message).toContain("filename is")
    }
    const wrong = Outbox.make({ name: "n", policy: {}, maxDepth: 0, retries: 1 } as never) as unknown as Effect.Effect<
      never,
      Error
    >
    const { message } = yield* Effect.flip(wrong)
    for (const option of ["schema", "policy", "deliver", "maxDepth", "retries"])
      expect(message).toContain(`${option} is`)
  })
)
