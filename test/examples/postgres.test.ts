// Only PostgreSQL's clock runs here, so no time limit of ours can pass because the machine is busy.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Layer, Redacted } from "effect"
import { SqlClient } from "effect/sql"
import { TestClock } from "effect/testing"
import { Deadline } from "effect-resilience"
import { Database, layer, placeOrder, poolSize, transaction } from "../../examples/recipes/postgres.ts"
import { describeWithPostgres } from "../support/postgres.ts"

describeWithPostgres("the PostgreSQL recipe", (postgres) => {
  const database = Layer.unwrap(
    Effect.map(
      Effect.promise(() => postgres().createDatabase()),
      (url) => layer(Redacted.make(url))
    )
  )
  const createOrders = transaction((sql) => sql`CREATE TABLE orders (id TEXT PRIMARY KEY, receipt TEXT)`)
  const statementTimeout = (sql: SqlClient.SqlClient) =>
    Effect.map(sql`SELECT setting FROM pg_settings WHERE name = 'statement_timeout'`, ([row]) => Number(row?.setting))

  /** Starts one call for each connection, and waits until all are at their `wait`. */
  const occupy = <A, E, R>(call: (wait: Effect.Effect<void>, index: number) => Effect.Effect<A, E, R>) =>
    Effect.gen(function* () {
      const release = Latch.makeUnsafe()
      const arrivals = Array.from({ length: poolSize }, () => Latch.makeUnsafe())
      const calls = arrivals.map((arrived, index) => call(Effect.andThen(arrived.open, release.await), index))
      const fiber = yield* Effect.forkChild(Effect.all(calls, { concurrency: "unbounded" }))
      yield* Effect.forEach(arrivals, (arrived) => arrived.await)
      return { finish: Effect.andThen(release.open, Fiber.join(fiber)) }
    })

  it.effect("refuses what the pool cannot serve, and recovers", () =>
    Effect.gen(function* () {
      const { finish } = yield* occupy((wait) => transaction(() => wait))
      const callers = yield* Effect.replicateEffect(
        Effect.forkChild(Effect.flip(transaction(statementTimeout)), { startImmediately: true }),
        20
      )
      yield* TestClock.adjust("100 millis")
      const refusals = yield* Effect.forEach(callers, Fiber.join)
      expect(refusals.map((error) => error._tag === "BulkheadFull" && error.reason).toSorted()).toEqual([
        ...Array(12).fill("QueueFull"),
        ...Array(8).fill("WaitedTooLong")
      ])
      yield* finish
      expect(yield* transaction(statementTimeout)).toBeGreaterThan(0)
    }).pipe(Effect.provide(database))
  )

  it.effect("sets statement_timeout from the time that is left, for one transaction only", () =>
    Effect.gen(function* () {
      expect(yield* Deadline.within(transaction(statementTimeout), "3 seconds")).toBe(2_950)
      expect(yield* transaction(statementTimeout)).toBe(4_950)
      expect(yield* SqlClient.SqlClient.use(statementTimeout)).toBe(0)
    }).pipe(Effect.provide(database))
  )

  it.effect("has PostgreSQL stop a slow statement, even one that the client cannot interrupt", () =>
    Effect.gen(function* () {
      const reasons: Array<string> = []
      const slow = transaction((sql) =>
        sql`SELECT pg_sleep(60)`.pipe(
          Effect.tapError(({ reason }) => Effect.sync(() => reasons.push(reason._tag))),
          Effect.uninterruptible
        )
      )
      yield* Effect.exit(Deadline.within(slow, "150 millis"))
      expect(reasons).toEqual(["StatementTimeoutError"])
    }).pipe(Effect.provide(database))
  )

  it.effect("holds no connection while remote calls wait", () =>
    Effect.gen(function* () {
      yield* createOrders
      const { finish } = yield* occupy((wait, index) => placeOrder(`${index}`, (key) => Effect.as(wait, `for ${key}`)))
      const open = yield* transaction(
        (sql) => sql`SELECT pid FROM pg_stat_activity WHERE state LIKE 'idle in transaction%'`
      )
      expect(open).toEqual([])
      yield* finish
      expect(yield* transaction((sql) => sql`SELECT receipt FROM orders WHERE id = '0'`)).toEqual([
        { receipt: "for order-0" }
      ])
    }).pipe(Effect.provide(database))
  )

  it.effect("counts no broken constraint against the database", () =>
    Effect.gen(function* () {
      yield* createOrders
      yield* Effect.replicateEffect(Effect.ignore(transaction((sql) => sql`INSERT INTO orders VALUES ('same')`)), 20)
      expect(yield* (yield* Database).circuitBreaker.state).toBe("Closed")
    }).pipe(Effect.provide(database))
  )
})
