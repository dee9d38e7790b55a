import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Latch, Layer } from "effect"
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
import { counting, eventually, replica, silently, storedSample } from "../http/idempotency/harness.ts"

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

  it.live("refuses new keys at maxKeys, keeps those it has, and has room again when one is freed or expires", () =>
    Effect.gen(function* () {
      const start = (sweepEvery: number) =>
        Effect.map(
          Layer.build(SqlIdempotency.layer({ maxKeys: 2, sweepEvery })),
          Context.get(IdempotencyStore.IdempotencyStore)
        )
      const verdict = (store: IdempotencyStore.Store, claim = newClaim()) =>
        Effect.map(store.claim(claim), ({ _tag }) => _tag)
      const store = yield* start(3_600_000)
      const [kept, freed] = [newClaim({ key: "kept" }), newClaim()]
      const verdicts = yield* Effect.forEach([kept, freed, newClaim(), kept], (claim) => verdict(store, claim))
      expect(verdicts).toEqual(["Claimed", "Claimed", "Full", "Running"])
      yield* store.release(freed)
      expect(yield* verdict(store)).toBe("Claimed")

      const other = yield* start(20)
      expect(yield* verdict(other)).toBe("Full")
      yield* query((sql) => sql`UPDATE resilience_idempotency SET expires_at = 0 WHERE key = 'kept'`)
      yield* eventually(verdict(other), (tag) => tag === "Claimed")
    }).pipe(Effect.scoped, Effect.provide(database))
  )

  it.live("replays a stored sample, and fails closed on a later version of its row or its response", () =>
    Effect.gen(function* () {
      const sql = yield* SqlClient.SqlClient
      yield* sql`INSERT INTO resilience_idempotency ${sql.insert(storedSample("idempotency-sql.v1"))}`
      yield* expectSampleReplayed
      const response = storedSample("idempotency-response.v1")
      for (const [row, inner] of [
        [2, 1],
        [1, 2]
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
