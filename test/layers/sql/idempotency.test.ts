import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Latch, Layer, Stream } from "effect"
import { HttpServerResponse } from "effect/http"
import { SqlClient } from "effect/sql"
import { WorkQueue } from "effect-resilience"
import { IdempotencyStore } from "effect-resilience/layers/http"
import { SqlIdempotency } from "effect-resilience/layers/sql"
import { describeDatabases } from "../../support/databases.ts"
import {
  expectSampleReplayed,
  expectSampleUnreadable,
  newClaim,
  patient,
  storeContract
} from "../http/idempotency/contract.ts"
import { expectFirstReleaseHonoured, guarantees } from "../http/idempotency/guarantees.ts"
import { counting, eventually, replica, silently, storedFile, storedSample } from "../http/idempotency/harness.ts"

const query = <A, E>(statement: (sql: SqlClient.SqlClient) => Effect.Effect<A, E>) => SqlClient.SqlClient.use(statement)
const insertCharge = (run: number) => query((sql) => sql`INSERT INTO charges VALUES (${run})`)
const charges = Effect.map(
  query((sql) => sql`SELECT run FROM charges`),
  (rows) => rows.map(({ run }) => run)
)

describeDatabases("idempotency keys", (database, postgres) => {
  const layer = () => Layer.provideMerge(SqlIdempotency.layer({ sweepEvery: "50 millis" }), database)
  const withStore = <A, E, R>(test: Effect.Effect<A, E, R>) =>
    query((sql) => sql`CREATE TABLE charges (run INTEGER PRIMARY KEY)`).pipe(
      Effect.andThen(test),
      Effect.scoped,
      Effect.provide(layer()),
      silently
    )

  storeContract(layer)
  guarantees(layer, () => Layer.provide(SqlIdempotency.layer({ maxSize: "4 MB" }), database))

  it.live("opens a database that the first release wrote, even while a backup holds its tables", () =>
    Effect.gen(function* () {
      const sql = yield* SqlClient.SqlClient
      const dump = storedFile(`idempotency-store-${postgres ? "postgres" : "sqlite"}.v1.sql`)
      yield* Effect.forEach(dump.trim().split(/;\n/), (statement) => sql.unsafe(statement))
      if (postgres) {
        const backup = yield* sql.reserve
        const run = (statement: string) => backup.executeUnprepared(statement, [], undefined)
        yield* Effect.acquireRelease(run("BEGIN"), () => Effect.orDie(run("ROLLBACK")))
        yield* run("LOCK TABLE resilience_idempotency, resilience_idempotency_migrations IN ACCESS SHARE MODE")
      }
      yield* Effect.provide(Effect.scoped(expectFirstReleaseHonoured), SqlIdempotency.layer())
    }).pipe(Effect.scoped, Effect.provide(database))
  )

  // The writes queue for longer than the 2 seconds after which a store with no transactions counts as down.
  it.live("lets keyed writes wait for a connection, as others do", () =>
    Effect.gen(function* () {
      const connections = postgres ? 10 : 1
      const charge = counting((run) => Effect.andThen(insertCharge(run), Effect.sleep(run <= connections ? 2_200 : 0)))
      const post = yield* replica(charge.handler)
      const send = (count: number) =>
        Effect.replicateEffect(
          Effect.suspend(() => post(crypto.randomUUID())),
          count,
          { concurrency: "unbounded" }
        )
      const slow = yield* Effect.forkChild(send(connections))
      yield* eventually(Effect.void, () => charge.runs === connections)
      const answers = [...(yield* send(80 - connections)), ...(yield* Fiber.join(slow))]
      expect(answers.map(({ status }) => status)).toEqual(Array(80).fill(201))
      expect(yield* charges).toHaveLength(80)
    }).pipe(withStore)
  )

  it.live("commits a write whose large response is streamed from its own transaction", () =>
    Effect.gen(function* () {
      const sql = yield* SqlClient.SqlClient
      const read = sql`SELECT run FROM charges`
      const rows = postgres ? read.stream : Stream.fromIterableEffect(read)
      const body = Stream.flatMap(rows, () => Stream.make(new Uint8Array(1_100_000), new Uint8Array(1)))
      const post = yield* replica(Effect.as(insertCharge(1), HttpServerResponse.stream(body)))
      expect((yield* post("k")).text.length).toBe(1_100_001)
      expect([(yield* post("k")).status, yield* charges]).toEqual([200, [1]])
    }).pipe(withStore)
  )

  it.live("gives the response of a write that committed although the commit's reply was lost", () =>
    Effect.gen(function* () {
      const sql = yield* SqlClient.SqlClient
      const lost = new IdempotencyStore.StoreUnavailable({ cause: "connection lost" })
      const post = yield* Effect.provideService(
        replica(counting(insertCharge).handler),
        IdempotencyStore.IdempotencyStore,
        {
          ...(yield* IdempotencyStore.IdempotencyStore),
          transaction: (work) => Effect.andThen(Effect.orDie(sql.withTransaction(work)), Effect.fail(lost))
        }
      )
      expect([(yield* post("k")).json, yield* charges]).toEqual([{ run: 1 }, [1]])
    }).pipe(withStore)
  )

  it.live("commits the work with its key; an error, a defect, a 5xx, a 429 or a timeout undoes both", () =>
    Effect.gen(function* () {
      let run = 0
      const responses = [502, 429].map((status) => Effect.succeed(HttpServerResponse.empty({ status })))
      const endings = [Effect.fail("no"), Effect.die("bug"), ...responses]
      for (const ending of endings) {
        const post = yield* replica(
          Effect.andThen(insertCharge(++run), ending as Effect.Effect<never, string>),
          patient
        )
        yield* Effect.exit(post("k"))
      }
      const hung = yield* replica(Effect.andThen(insertCharge(++run), Effect.never), { ...patient, timeout: 50 })
      expect((yield* hung("k")).json).toMatchObject({ status: 504, retryable: true })
      const post = yield* replica(counting(() => insertCharge(++run)).handler, patient)
      expect([(yield* post("k")).replayed, (yield* post("k")).replayed]).toEqual([false, true])
      expect(yield* charges).toEqual([6])
    }).pipe(withStore)
  )

  it.live("gives the 4xx of a handler that caught a failed statement", () =>
    Effect.gen(function* () {
      yield* insertCharge(1)
      const conflict = Effect.orElseSucceed(counting(insertCharge).handler, () =>
        HttpServerResponse.empty({ status: 409 })
      )
      expect((yield* (yield* replica(conflict, patient))("k")).status).toBe(409)
    }).pipe(withStore)
  )

  it.live("leaves a handler's background job outside its transaction", () =>
    Effect.gen(function* () {
      const queue = yield* WorkQueue.make({ name: "exports", workers: 1 })
      const answered = Latch.makeUnsafe()
      const jobs: Array<WorkQueue.Job<unknown, unknown>> = []
      const submit = Effect.map(queue.submit(Effect.andThen(answered.await, insertCharge(1))), (job) => jobs.push(job))
      expect((yield* (yield* replica(counting(() => submit).handler, patient))("k")).status).toBe(201)
      yield* answered.open
      yield* Effect.forEach(jobs, (job) => job.await)
      expect(yield* charges).toEqual([1])
    }).pipe(withStore)
  )

  it.live("deletes expired keys, and only those", () =>
    Effect.gen(function* () {
      const store = yield* IdempotencyStore.IdempotencyStore
      yield* store.claim(newClaim({ key: "kept" }))
      yield* Effect.replicateEffect(
        Effect.suspend(() => store.claim(newClaim({ lease: 1, timeToLive: 1 }))),
        5
      )
      const keys = query((sql) => sql`SELECT key FROM resilience_idempotency`)
      expect(yield* eventually(keys, (rows) => rows.length <= 1)).toEqual([{ key: "kept" }])
    }).pipe(withStore)
  )

  it.live(
    "gives a caller half of maxKeys, counts across restarts, and has room again when keys are freed or expire",
    () =>
      Effect.gen(function* () {
        const start = Effect.map(
          Layer.build(Layer.fresh(SqlIdempotency.layer({ maxKeys: 4, sweepEvery: 20 }))),
          Context.get(IdempotencyStore.IdempotencyStore)
        )
        const verdicts = (store: IdempotencyStore.Store, ...callers: Array<string>) =>
          Effect.forEach(callers, (caller) => Effect.map(store.claim(newClaim({ caller })), ({ _tag }) => _tag))
        yield* Effect.scoped(
          Effect.gen(function* () {
            const [store, freed] = [yield* start, newClaim({ caller: "al" })]
            yield* store.claim(freed)
            expect(yield* verdicts(store, "al", "al")).toEqual(["Claimed", "QuotaExceeded"])
            yield* store.release(freed)
            expect(yield* verdicts(store, "al")).toEqual(["Claimed"])
          })
        )
        const store = yield* start
        expect(yield* verdicts(store, "al")).toEqual(["QuotaExceeded"])
        yield* query((sql) => sql`UPDATE resilience_idempotency_usage SET expires_at = -expires_at`)
        const usage = query((sql) => sql`SELECT 1 FROM resilience_idempotency_usage`)
        yield* eventually(usage, (rows) => rows.length === 0)
        expect(yield* verdicts(store, "al", "al", "bo", "cy", "di")).toEqual([...Array(4).fill("Claimed"), "Full"])
      }).pipe(Effect.scoped, Effect.provide(database))
  )

  it.live("replays a stored sample, and fails closed on a later version of its row or its response", () =>
    Effect.gen(function* () {
      const sql = yield* SqlClient.SqlClient
      yield* sql`INSERT INTO resilience_idempotency ${sql.insert(storedSample("idempotency-sql.v1"))}`
      yield* expectSampleReplayed
      const response = storedSample("idempotency-response.v2")
      yield* sql`UPDATE resilience_idempotency SET response = ${JSON.stringify(response)}`
      yield* expectSampleReplayed
      for (const [row, inner] of [
        [2, 2],
        [1, 3]
      ]) {
        yield* sql`UPDATE resilience_idempotency SET version = ${row}, response = ${JSON.stringify({ ...response, version: inner })}`
        yield* expectSampleUnreadable
      }
    }).pipe(withStore)
  )

  it.live("refuses a table name that is not plain", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(Layer.build(Layer.provide(SqlIdempotency.layer({ table: "a; b" }), database)))
      expect(error.message).toContain("table is")
    })
  )

  if (postgres === undefined) return

  it.live("rolls back a stalled run whose key was taken over", () =>
    Effect.gen(function* () {
      const [started, wake] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
      const charge = counting((run) =>
        Effect.andThen(insertCharge(run), run === 1 ? Effect.all([started.open, wake.await]) : Effect.void)
      )
      const silent = { ...(yield* IdempotencyStore.IdempotencyStore), renew: () => Effect.void }
      const stalled = yield* replica(charge.handler, { ...patient, lease: 1 }).pipe(
        Effect.provideService(IdempotencyStore.IdempotencyStore, silent)
      )
      const first = yield* Effect.forkChild(stalled("k"))
      yield* started.await
      expect((yield* (yield* replica(charge.handler, patient))("k")).json).toEqual({ run: 2 })
      yield* wake.open
      expect((yield* Fiber.join(first)).status).toBe(503)
      expect((yield* stalled("k")).json).toEqual({ run: 2 })
      expect(yield* charges).toEqual([2])
    }).pipe(withStore)
  )

  it.live("fails closed when PostgreSQL stops mid-request, and takes effect once when it is back", () =>
    Effect.gen(function* () {
      const charge = counting((run) =>
        Effect.andThen(insertCharge(run), run === 1 ? Effect.promise(postgres().kill) : Effect.void)
      )
      const post = yield* replica(charge.handler, patient)
      expect((yield* post("k")).code).toBe("idempotency-store-unavailable")
      expect([(yield* post("other")).code, charge.runs]).toEqual(["idempotency-store-unavailable", 1])
      yield* Effect.promise(postgres().restart)
      expect((yield* eventually(post("k"), ({ status }) => status !== 503)).json).toEqual({ run: 2 })
      expect(yield* charges).toEqual([2])
    }).pipe(withStore)
  )
})
