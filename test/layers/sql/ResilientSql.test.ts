// Unless a test is live, only the database's clock runs, so no limit of ours can pass because the machine is busy.
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { describe, expect, expectTypeOf, it } from "@effect/vitest"
import { Context, Effect, Fiber, Latch, Layer, Redacted, type Scope } from "effect"
import { SqlClient, SqlError } from "effect/sql"
import { Deadline, type DeadlineExceeded, Policy, type TimedOut } from "effect-resilience"
import { Pattern } from "effect-resilience/extend"
import { ResilientSql } from "effect-resilience/layers/sql"
import { describeDatabases, temporaryFolder } from "../../support/databases.ts"
import * as H from "../../support/harness.ts"
import type { PostgresServer } from "../../support/postgres.ts"
import { startProxy } from "./proxy.ts"

const { transaction, mayHaveCommitted } = ResilientSql
const run = (text: string) => SqlClient.SqlClient.use((sql) => sql.unsafe(text))
const value = (text: string) => Effect.map(run(text), ([row = {}]) => Object.values(row)[0])
const createCounters = Effect.andThen(
  run("CREATE TABLE counters (id INT PRIMARY KEY, n INT NOT NULL)"),
  run("INSERT INTO counters VALUES (1, 0), (2, 0)")
)
const add = (id = 1) => run(`UPDATE counters SET n = n + 1 WHERE id = ${id}`)
const count = (id = 1) => value(`SELECT n FROM counters WHERE id = ${id}`)
const conflict = Effect.fail(new SqlError.SqlError({ reason: new SqlError.SerializationError({ cause: "" }) }))

const retry = { backoff: H.fixed(0) }
const makePolicy = (options: Policy.Options = {}) =>
  Policy.make({ name: "db", idempotent: false, timeout: 10_000, retry, circuitBreaker: {}, ...options })
const failedCalls = (policy: Policy.Policy<unknown>) =>
  Effect.map(policy.snapshot, ({ circuitBreaker }) => circuitBreaker?.failed)

/** A body that counts its runs. */
const counted = <A, E, R>(body: (run: number) => Effect.Effect<A, E, R>) => {
  const state = { runs: 0, body: Effect.suspend((): Effect.Effect<A, E, R> => body(++state.runs)) }
  return state
}

/** Starts a transaction, and waits until it has done `first` and stands at `pause`. */
const pausedAfter = Effect.fnUntraced(function* <E, R, E2, R2>(
  first: Effect.Effect<unknown, E, R>,
  protect: (body: Effect.Effect<void, E, R>) => Effect.Effect<unknown, E2, R2>
) {
  const [arrived, resume] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  const body = first.pipe(Effect.andThen(arrived.open), Effect.andThen(resume.await))
  const fiber = yield* Effect.forkChild(H.resultOf(protect(body)))
  yield* arrived.await
  return { fiber, result: Fiber.join(fiber), finish: Effect.andThen(resume.open, Fiber.join(fiber)) }
})

type Body = () => Generator<Effect.Effect<unknown, unknown, SqlClient.SqlClient | Scope.Scope>, void, never>

describeDatabases("ResilientSql.transaction", (database, postgres) => {
  const prepared = (body: Body) =>
    Effect.andThen(createCounters, Effect.gen(body)).pipe(Effect.scoped, Effect.provide(database))
  const test = (name: string, body: Body) => it.effect(name, () => prepared(body))

  test("commits, in either form, under a policy or its service", function* () {
    class Db extends Policy.Service<Db>()("db", { timeout: 5_000 }) {}
    const piped = add().pipe(Effect.as("done"), transaction(Db, { key: "a" }))
    expectTypeOf(piped).toEqualTypeOf<
      Effect.Effect<string, SqlError.SqlError | TimedOut | DeadlineExceeded, SqlClient.SqlClient | Db>
    >()
    yield* Effect.provide(Effect.all([piped, transaction(add(), Db), transaction(Db)(add())]), Db.layer)
    yield* transaction(add(), yield* makePolicy(), { priority: "high" })
    expect(yield* count()).toBe(4)
  })

  test("repeats a write that a conflict rolled back, also through orDie, and runs afterCommit once", function* () {
    const sql = yield* SqlClient.SqlClient
    const policy = yield* makePolicy()
    const notified: Array<number> = []
    const work = counted((run) =>
      Effect.all([
        add(),
        sql.afterCommit(Effect.sync(() => notified.push(run))),
        [conflict, Effect.orDie(conflict)][run - 1] ?? Effect.void
      ])
    )
    yield* transaction(work.body, policy)
    expect([yield* count(), notified, yield* failedCalls(policy)]).toEqual([1, [3], 0])
  })

  test("rolls back on the body's own error or a constraint, and neither repeats nor counts them", function* () {
    const policy = yield* makePolicy({ idempotent: true })
    for (const [failure, result] of [
      [H.boom, "Boom"],
      [run("INSERT INTO counters VALUES (1, 0)"), "SqlError"]
    ] as const) {
      const work = counted(() => Effect.andThen(add(), Effect.asVoid<unknown, unknown, SqlClient.SqlClient>(failure)))
      expect([yield* H.resultOf(transaction(work.body, policy)), work.runs]).toEqual([result, 1])
    }
    expect([yield* count(), yield* failedCalls(policy)]).toEqual([0, 0])
  })

  test("nested, it is a savepoint that takes no second permit", function* () {
    const policy = yield* makePolicy({ bulkhead: { maxConcurrent: 1, maxQueue: 0 } })
    const inner = H.resultOf(transaction(Effect.andThen(add(2), H.boom), policy))
    expect(yield* transaction(Effect.andThen(add(1), inner), policy)).toBe("Boom")
    expect([yield* count(1), yield* count(2)]).toEqual([1, 0])
  })

  test("a conflict in a savepoint repeats the outermost transaction, and never the savepoint alone", function* () {
    const sql = yield* SqlClient.SqlClient
    const [policy, other] = [yield* makePolicy(), yield* makePolicy({ idempotent: true })]
    for (const innerPolicy of [policy, other]) {
      const inner = counted((run) => (run === 1 ? conflict : add(2)))
      const outer = counted(() => Effect.andThen(add(1), transaction(inner.body, innerPolicy)))
      yield* transaction(outer.body, policy)
      expect([outer.runs, inner.runs]).toEqual([2, 2])
    }
    const alone = counted(() => conflict)
    expect([yield* H.resultOf(sql.withTransaction(transaction(alone.body, policy))), alone.runs]).toEqual([
      "SqlError",
      1
    ])
    expect([yield* count(1), yield* count(2)]).toEqual([2, 2])
  })

  test("a timeout or an interruption rolls back, and frees the permit and the connection", function* () {
    const policy = yield* makePolicy({ bulkhead: { maxConcurrent: 1, maxQueue: 0 } })
    const slow = yield* pausedAfter(add(), transaction(policy))
    yield* H.advance(10_000)
    expect(yield* slow.result).toBe("TimedOut")
    yield* Fiber.interrupt((yield* pausedAfter(add(), transaction(policy))).fiber)
    expect([yield* transaction(count(), policy), yield* failedCalls(policy)]).toEqual([0, 1])
  })

  test("repeats after a timeout only if idempotent", function* () {
    const work = counted(() => add())
    const slow = yield* pausedAfter(work.body, transaction(yield* makePolicy({ idempotent: true })))
    yield* H.advance(10_000)
    yield* slow.finish
    expect([work.runs, yield* count()]).toEqual([2, 1])
  })

  test("never runs beside itself, however the policy hedges", function* () {
    const policy = yield* makePolicy({ ...Policy.adaptive, idempotent: true, hedge: { after: 10 } })
    const slow = yield* pausedAfter(add(), transaction(policy))
    yield* H.advance(5_000)
    yield* slow.finish
    expect([yield* count(), (yield* policy.snapshot).hedge?.sent]).toEqual([1, 0])
  })

  test("lands once under a driver that races its attempts and then makes another", function* () {
    const reckless = Pattern.driver({
      name: "reckless",
      make: () => ({
        run: (call, next) => Effect.andThen(Effect.all([next(call), next(call)], { concurrency: 2 }), next(call))
      })
    })
    const policy = yield* makePolicy({ patterns: [reckless()] })
    expect([yield* transaction(Effect.andThen(add(), count()), policy), yield* count()]).toEqual([1, 1])
  })

  test("a slow afterCommit is waited for, and the commit is reported", function* () {
    const sql = yield* SqlClient.SqlClient
    const policy = yield* makePolicy({ idempotent: true })
    const slow = yield* pausedAfter(Effect.void, (pause) =>
      transaction(Effect.andThen(add(), sql.afterCommit(pause)), policy)
    )
    yield* H.advance(60_000)
    expect([yield* slow.finish, yield* count()]).toEqual([undefined, 1])
  })

  it.live("lands 80 serializable transactions on one row exactly once, 8 at a time", () =>
    prepared(function* () {
      const policy = yield* makePolicy({ retry: { maxAttempts: 200, backoff: { initial: 1, max: 10 } } })
      const increment = (postgres ? run("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE") : Effect.void).pipe(
        Effect.andThen(count()),
        Effect.flatMap((n) => run(`UPDATE counters SET n = ${Number(n) + 1} WHERE id = 1`))
      )
      yield* Effect.replicateEffect(transaction(increment, policy), 80, { concurrency: 8 })
      const { retry, circuitBreaker } = yield* policy.snapshot
      expect([yield* count(), circuitBreaker?.state, yield* failedCalls(policy)]).toEqual([80, "Closed", 0])
      if (postgres) expect(retry?.retries).toBeGreaterThan(0)
    })
  )

  if (postgres) onPostgres(postgres)
})

function onPostgres(postgres: () => PostgresServer) {
  type Proxy = Effect.Success<ReturnType<typeof startProxy>>
  const proxied = (body: (proxy: Proxy) => ReturnType<Body>, config: PgClient.PgPoolConfig = {}) =>
    Effect.gen(function* () {
      const proxy = yield* startProxy(yield* Effect.promise(() => postgres().createDatabase()))
      const client = PgClient.layer({ url: Redacted.make(proxy.url), prepare: false, ...config })
      yield* Effect.andThen(
        createCounters,
        Effect.gen(() => body(proxy))
      ).pipe(Effect.scoped, Effect.provide(client))
    })
  const test = (name: string, ...args: Parameters<typeof proxied>) => it.effect(name, () => proxied(...args))
  const timeouts = Effect.all([value("SHOW statement_timeout"), value("SHOW lock_timeout")])
  const eager = { idempotent: true, classify: () => "conflict" as const, retry: { ...retry, when: () => true } }

  test("never repeats a COMMIT whose connection was cut, whatever the policy says", function* (proxy) {
    for (const [fault, landed] of [
      ["cutBefore", 0],
      ["cutAfter", 1]
    ] as const) {
      proxy.arm("COMMIT", fault)
      const work = counted(() => add())
      const error = yield* Effect.flip(transaction(work.body, yield* makePolicy(eager)))
      expect([mayHaveCommitted(error), work.runs, yield* count()]).toEqual([true, 1, landed])
      expect(error).toMatchObject({ _tag: "SqlError", isRetryable: false })
    }
  })

  test("repeats a write whose BEGIN was cut, but one cut later only if idempotent", function* (proxy) {
    const policy = yield* makePolicy()
    proxy.arm("BEGIN", "cutBefore")
    yield* transaction(add(), policy)
    proxy.arm("UPDATE", "cutAfter")
    expect(mayHaveCommitted(yield* Effect.flip(transaction(add(), policy)))).toBe(false)
    proxy.arm("UPDATE", "cutAfter")
    yield* transaction(add(), policy, { idempotent: true })
    expect(yield* count()).toBe(2)
  })

  test("a commit that completes after the timeout and the deadline have fired is a success", function* (proxy) {
    const policy = yield* makePolicy({ idempotent: true })
    const held = proxy.arm("COMMIT", "hold")
    const call = yield* Effect.forkChild(add().pipe(Effect.as("paid"), transaction(policy), Deadline.within(11_000)))
    const release = yield* held
    yield* H.advance(12_000)
    release()
    expect([yield* Fiber.join(call), yield* count(), yield* failedCalls(policy)]).toEqual(["paid", 1, 0])
  })

  test("gives up on a COMMIT or a ROLLBACK that is never answered", function* (proxy) {
    const policy = yield* makePolicy()
    for (const [statement, ending] of [
      ["COMMIT", Effect.void],
      ["ROLLBACK", H.boom]
    ] as const) {
      const held = proxy.arm(statement, "hold")
      const call = yield* Effect.forkChild(Effect.flip(transaction(Effect.andThen(add(), ending), policy)))
      yield* held
      yield* Effect.andThen(H.advance(10_000), H.advance(5_000))
      expect(mayHaveCommitted(yield* Fiber.join(call))).toBe(statement === "COMMIT")
    }
    expect([yield* count(), yield* failedCalls(policy)]).toEqual([1, 2])
    yield* proxy.cutAll
  })

  test("a caller who leaves during COMMIT does not cut it", function* (proxy) {
    const held = proxy.arm("COMMIT", "hold")
    const call = yield* Effect.forkChild(transaction(add(), yield* makePolicy(eager)))
    const release = yield* held
    const leaving = yield* H.start(Fiber.interrupt(call))
    expect(leaving.ended).toBeUndefined()
    release()
    yield* Fiber.await(call)
    expect(yield* count()).toBe(1)
  })

  test("repeats a transaction that COMMIT itself rejects for a conflict", function* () {
    const policy = yield* makePolicy()
    const serializable = Effect.provideService(SqlClient.BeginTransaction, "BEGIN ISOLATION LEVEL SERIALIZABLE")
    const first = counted(() => Effect.andThen(count(2), add(1)))
    const paused = yield* pausedAfter(first.body, (body) => serializable(transaction(body, policy)))
    yield* serializable(transaction(Effect.andThen(count(1), add(2)), policy))
    yield* paused.finish
    expect([first.runs, yield* count(1), yield* count(2)]).toEqual([2, 1, 1])
  })

  test("a COMMIT that is rejected for the body's mistake is not in doubt, repeated or counted", function* () {
    const policy = yield* makePolicy({ idempotent: true })
    yield* run("CREATE TABLE tags (name TEXT UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    for (const mistake of [run("INSERT INTO tags VALUES ('a'), ('a')"), Effect.ignore(run("SELECT 1 / 0"))]) {
      const work = counted(() => Effect.asVoid(mistake))
      expect([mayHaveCommitted(yield* Effect.flip(transaction(work.body, policy))), work.runs]).toEqual([false, 1])
    }
    expect(yield* failedCalls(policy)).toBe(0)
  })

  test(
    "repeats the victim of a deadlock",
    function* () {
      const policy = yield* makePolicy()
      const locked = [Latch.makeUnsafe(), Latch.makeUnsafe()] as const
      const committed = Latch.makeUnsafe()
      const cross = (own: 0 | 1, other: 0 | 1) => {
        const steps = Effect.all([add(own + 1), locked[own].open, locked[other].await, add(other + 1)])
        // A victim that is back before the survivor has woken takes its row again, and they deadlock once more.
        const { body } = counted((run) => (run === 1 ? steps : Effect.andThen(committed.await, steps)))
        return Effect.andThen(transaction(body, policy), committed.open)
      }
      yield* Effect.all([cross(0, 1), cross(1, 0)], { concurrency: 2 })
      expect([yield* count(1), yield* count(2), (yield* policy.snapshot).retry?.retries]).toEqual([2, 2, 1])
    },
    { startupParameters: { deadlock_timeout: "20ms" } }
  )

  test(
    "sets the timeouts from the time left, in one round trip, for one transaction only",
    function* (proxy) {
      const policy = yield* makePolicy()
      expect(yield* transaction(timeouts, policy)).toEqual(["10s", "9s"])
      expect(yield* Deadline.within(transaction(timeouts, policy), 3_000)).toEqual(["3s", "2700ms"])
      expect(yield* transaction(timeouts, yield* makePolicy({ timeout: false }))).toEqual(["0", "0"])
      proxy.requests.length = 0
      yield* transaction(add(), policy)
      expect(proxy.requests).toHaveLength(4)
    },
    { maxConnections: 1 }
  )

  test(
    "never loosens the session's timeouts, and sends nothing if they are tight enough",
    function* (proxy) {
      const policy = yield* makePolicy()
      expect(yield* Deadline.within(transaction(timeouts, policy), 3_000)).toEqual(["3s", "1500ms"])
      proxy.requests.length = 0
      expect(yield* transaction(timeouts, policy)).toEqual(["8s", "1500ms"])
      expect(proxy.requests.join()).not.toContain("SET")
    },
    { startupParameters: { statement_timeout: "8s", lock_timeout: "1500" } }
  )

  test("PostgreSQL ends a slow statement by itself, and a wait for a lock as a conflict", function* () {
    // The lock's limit comes first only if PostgreSQL reaches the lock within a tenth of this timeout.
    const policy = yield* makePolicy({ timeout: 1_500, retry: { ...retry, maxAttempts: 2 } })
    const holder = yield* pausedAfter(add(), (yield* SqlClient.SqlClient).withTransaction)
    const waiter = counted(() => add())
    expect(yield* Effect.flip(transaction(waiter.body, policy))).toMatchObject({ reason: { _tag: "LockTimeoutError" } })
    expect([waiter.runs, yield* failedCalls(policy)]).toEqual([2, 0])
    yield* holder.finish
    const slow = yield* Effect.flip(transaction(run("SELECT pg_sleep(20)"), yield* makePolicy({ timeout: 200 })))
    expect(slow).toMatchObject({ reason: { _tag: "StatementTimeoutError" } })
  })

  it.live("a deadline that PostgreSQL notices first is still the caller's, and no failure", () =>
    proxied(function* () {
      const policy = yield* makePolicy()
      const slow = Deadline.within(transaction(run("SELECT pg_sleep(20)"), policy), 60)
      expect(H.tally(yield* H.resultsOf(5, slow))).toEqual({ DeadlineExceeded: 5 })
      expect(yield* failedCalls(policy)).toBe(0)
    })
  )

  test(
    "with the pool exhausted, a bulkhead refuses, a bare wait times out, and both recover",
    function* () {
      const guarded = yield* makePolicy({ timeout: 60_000, bulkhead: { maxConcurrent: 1, maxQueue: 0 } })
      const holder = yield* pausedAfter(add(), transaction(guarded))
      expect(yield* H.resultOf(transaction(add(), guarded))).toBe("BulkheadFull")
      const waiter = yield* H.start(transaction(add(), yield* makePolicy()))
      yield* Effect.replicateEffect(H.advance(10_000), 3)
      expect(waiter.ended).toEqual(["TimedOut", 30_000])
      yield* holder.finish
      expect(yield* transaction(count(), guarded)).toBe(1)
    },
    { maxConnections: 1 }
  )
}

describe("ResilientSql.transaction on an SQLite file that others use", () => {
  const open = (config: SqliteClient.SqliteClientConfig) =>
    Effect.map(Layer.build(SqliteClient.layer(config)), Context.pick(SqlClient.SqlClient))

  H.test("waits for the write lock without stopping the timeout, and a reader needs no lock", function* () {
    const filename = join(yield* temporaryFolder, "shared.sqlite")
    const writer = Effect.provide(yield* open({ filename, busyTimeout: "1 minute" }))
    yield* writer(createCounters)
    const reader = Effect.provide(yield* open({ filename, readonly: true }))
    const other = new DatabaseSync(filename)
    other.exec("BEGIN IMMEDIATE")
    const policy = yield* Policy.make({ name: "db", timeout: 100 })
    expect(yield* reader(transaction(count(), policy))).toBe(0)
    const calls = [yield* H.start(writer(transaction(add(), policy)))]
    yield* H.advance(100)
    calls.push(yield* H.start(writer(transaction(Effect.andThen(add(), count()), policy))))
    other.close()
    yield* H.advance(20)
    expect(calls.map(({ ended }) => ended?.[0])).toEqual(["TimedOut", 1])
  })
})
