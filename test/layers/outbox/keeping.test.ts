// A message is kept however its caller ends, whatever the database is doing, and whichever release stored it.
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { NodeHttpServer } from "@effect/platform-node"
import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Logger, Option, Schema } from "effect"
import { FetchHttpClient, HttpClient, HttpRouter, HttpServerResponse } from "effect/http"
import { SqlClient } from "effect/sql"
import { Policy } from "effect-resilience"
import { Correlation } from "effect-resilience/layers/http"
import { Outbox, OutboxStore } from "effect-resilience/layers/outbox"
import { describeDatabases, temporaryFolder } from "../../support/databases.ts"
import { eventually, ids, outboxTo, status, testsOn, until } from "./support.ts"

const forcedOpen = { circuitBreaker: { initialState: "ForcedOpen" } } as const

describeDatabases("an outbox", (database, postgres) => {
  const test = testsOn(database)

  test("stores a message whose handler's client disconnects while the dependency hangs", function* () {
    const { outbox, receiver, drained } = yield* outboxTo((response) => receiver.posts.length > 1 && response.end())
    const route = HttpRouter.add("POST", "/", Effect.as(Effect.orDie(outbox.send(1)), HttpServerResponse.empty()))
    const server = yield* Layer.build(Layer.provideMerge(HttpRouter.serve(route), NodeHttpServer.layerTest))
    const client = yield* Effect.forkChild(Effect.provide(HttpClient.post("/"), server))
    yield* until(() => receiver.posts.length === 1)
    yield* Fiber.interrupt(client)
    yield* until(() => receiver.posts.length === 2)
    expect((yield* drained).deadLetters).toBe(0)
  })

  test("stores a message whose caller is interrupted at once", function* () {
    const { outbox } = yield* outboxTo(status(503), { policy: forcedOpen })
    for (const call of [outbox.enqueue(1), outbox.send(2), outbox.send(3, { key: "k" })]) {
      yield* Fiber.interrupt(yield* Effect.forkChild(call, { startImmediately: true }))
    }
    expect((yield* eventually(outbox.stats, ({ depth }) => depth >= 3)).depth).toBe(3)
  })

  test("refuses a message inside a transaction of another client", function* () {
    const { outbox, receiver } = yield* outboxTo(status(200))
    const app = Context.get(yield* Layer.build(Layer.fresh(database)), SqlClient.SqlClient)
    for (const call of [outbox.send(1), outbox.enqueue(2)]) {
      expect(yield* Effect.flip(app.withTransaction(call))).toMatchObject({ reason: "ForeignTransaction" })
    }
    expect([receiver.posts, (yield* outbox.stats).depth]).toEqual([[], 0])
  })

  test("takes no more than maxDepth from callers who come together", function* () {
    const policy = yield* Policy.make({ name: "mail", ...forcedOpen })
    const outbox = yield* Outbox.make({
      name: "n",
      schema: Schema.Int,
      policy,
      deliver: () => Effect.void,
      maxDepth: 3
    })
    const taken = yield* Effect.forEach(ids(30), (id) => Effect.isSuccess(outbox.enqueue(id)), { concurrency: 30 })
    expect([taken.filter(Boolean).length, (yield* outbox.stats).depth]).toEqual([3, 3])
  })

  it.live("opens the store of a version 0.1.0 that was killed", () =>
    Effect.gen(function* () {
      const sql = yield* SqlClient.SqlClient
      const dump = `../../fixtures/formats/outbox-table.v1.${postgres ? "postgres" : "sqlite"}.sql`
      for (const statement of readFileSync(new URL(dump, import.meta.url), "utf8")
        .trimEnd()
        .split(";\n")) {
        yield* sql.unsafe(statement)
      }
      // Time has passed since the dump. The lease runs for a moment more, and the delay until the test ends it.
      const [past, future] = ["2001-01-01 00:00:00", "2999-01-01 00:00:00"].map((time) => sql.literal(`'${time}'`))
      yield* sql`UPDATE resilience_outbox SET visible_at = ${past} WHERE id <> 'delayed'`
      yield* sql`UPDATE resilience_outbox SET visible_at = ${future} WHERE id = 'delayed'`
      yield* sql`UPDATE resilience_outbox SET acquired_at = ${future} WHERE id = 'leased'`

      const delivered: Array<unknown> = []
      const outbox = yield* Outbox.make({
        name: "notices",
        schema: Schema.Struct({ id: Schema.Int }),
        policy: yield* Policy.make({ name: "mail" }),
        deliver: ({ id }, { key }) => Effect.map(Correlation.Id, (request) => delivered.push([id, key, request]))
      }).pipe(Effect.provide(yield* Layer.build(OutboxStore.layerSql({ pollEvery: 20 }))))
      yield* eventually(outbox.stats, ({ depth }) => depth === 2)
      expect(delivered).toEqual([[5, "pending", "request-5"]])
      const lastFailure = "Error: Bad: POST https://mail.example.com/?token=<redacted>"
      expect(yield* outbox.deadLetters()).toMatchObject([
        { key: "dead", message: Option.some({ id: 2 }), attempts: 1, lastFailure }
      ])

      yield* sql`UPDATE resilience_outbox SET acquired_at = ${past} WHERE id = 'leased'`
      yield* sql`UPDATE resilience_outbox SET visible_at = ${past} WHERE id = 'delayed'`
      yield* Effect.andThen(outbox.resendAll, outbox.enqueue({ id: 6 }, { key: "delivered" }))
      yield* eventually(sql`SELECT id FROM resilience_outbox`, ({ length }) => length === 0)
      expect(delivered.toSorted()).toEqual([
        [2, "dead", "request-2"],
        [3, "delayed", "request-3"],
        [4, "leased", "request-4"],
        [5, "pending", "request-5"],
        [6, "delivered", undefined]
      ])
    }).pipe(Effect.scoped, Effect.provide(database))
  )
})

it.live("while SQLite is locked, a caller fails on time, and the message of one who has left is kept", () =>
  Effect.gen(function* () {
    const filename = join(yield* temporaryFolder, "outbox.sqlite")
    const store = yield* Layer.build(OutboxStore.layerSqlite({ filename, timeout: "200 millis", pollEvery: 20 }))
    const { outbox, receiver } = yield* Effect.provide(outboxTo(status(200)), store)
    const other = new DatabaseSync(filename, { timeout: 5_000 })
    other.exec("BEGIN IMMEDIATE")
    yield* Effect.timeoutOption(outbox.enqueue(1), 10)
    // A wait that stopped the event loop would end with the driver's error, and not with the store's timeout.
    expect(yield* Effect.flip(outbox.enqueue(2))).toMatchObject({ cause: { _tag: "TimeoutError" } })
    other.close()
    yield* until(() => receiver.posts.length > 0)
    expect(receiver.posts).toEqual([1])
  }).pipe(Effect.scoped, Effect.provide([FetchHttpClient.layer, Logger.layer([])]))
)
