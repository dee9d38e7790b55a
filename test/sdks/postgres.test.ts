import { PgClient } from "@effect/sql-pg"
import { Effect, Exit, Redacted, Scope } from "effect"
import { Reactivity } from "effect/reactivity"
import pg from "pg"
import { describe, expect, it, onTestFinished } from "vitest"
import { describeWithPostgres } from "../support/postgres.ts"
import { closedPort, readingOf, underPolicy } from "./support.ts"

/** Each gives a way to run statements on one connection, which it opens when it is first needed. */
const drivers = {
  pg: (url: string) => {
    const pool = new pg.Pool({ connectionString: url, max: 1 }).on("error", () => {})
    let client: pg.PoolClient | undefined
    onTestFinished(() => {
      client?.release()
      return pool.end()
    })
    return (text: string) =>
      Effect.tryPromise(async () => {
        client ??= (await pool.connect()).on("error", () => {})
        return client.query(text)
      })
  },
  "@effect/sql-pg": (url: string) => {
    const scope = Scope.makeUnsafe()
    onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
    const connect = PgClient.makeClient({ url: Redacted.make(url) }).pipe(
      Scope.provide(scope),
      Effect.provide(Reactivity.layer)
    )
    let client: PgClient.PgClient | undefined
    return (text: string) =>
      Effect.gen(function* () {
        client ??= yield* connect
        return yield* client.unsafe(text)
      })
  }
}

describeWithPostgres("PostgreSQL", (postgres) => {
  describe.each(Object.entries(drivers))("through %s", (_, connect) => {
    const withTable = async () => {
      const url = await postgres().createDatabase()
      const [one, other] = [connect(url), connect(url)]
      await Effect.runPromise(one("CREATE TABLE t AS SELECT 1 AS id, 1 AS n"))
      await Effect.runPromise(one("ALTER TABLE t ADD PRIMARY KEY (id), ADD CHECK (n > 0)"))
      return { url, one, other }
    }

    it("a bad statement takes one attempt, and a dozen leave the breaker closed", async () => {
      const { one } = await withTable()
      const statements = [
        "INSERT INTO t VALUES (1, 1)",
        "INSERT INTO t VALUES (2, 0)",
        "SELECT 'x'::int",
        "SELEC 1",
        "DO $$ BEGIN RAISE 'no stock'; END $$"
      ]
      for (const text of statements) {
        expect(await underPolicy(one(text), { calls: 12 }), text).toEqual({ attempts: 1, breaker: "Closed" })
      }
      expect((await readingOf(one(statements[0]))).source).toMatch(/^(SQLSTATE 23505|SqlError UniqueViolation)$/)
    })

    it("a serialization failure and a held lock are conflicts", async () => {
      const { one, other } = await withTable()
      const update = "UPDATE t SET n = n + 1"
      await Effect.runPromise(Effect.all([one("BEGIN ISOLATION LEVEL SERIALIZABLE"), one("TABLE t"), other(update)]))
      expect(await readingOf(one(update))).toMatchObject({ outcome: "conflict", retryable: true })
      expect(await readingOf(one(update))).toMatchObject({ outcome: "ignored", source: "SQLSTATE 25P02" })
      await Effect.runPromise(Effect.all([one("ROLLBACK"), one("BEGIN"), one(update)]))
      expect(await readingOf(other("SELECT * FROM t FOR UPDATE NOWAIT"))).toMatchObject({ outcome: "conflict" })
    })

    it("a statement that is cut short is transient, and so no write is repeated", async () => {
      const { one, other } = await withTable()
      await Effect.runPromise(one("SET statement_timeout = 20"))
      expect(await readingOf(one("SELECT pg_sleep(5)"))).toMatchObject({ outcome: "transient" })
      const killed = await readingOf(other("SELECT pg_terminate_backend(pg_backend_pid())"))
      expect(killed).toMatchObject({ outcome: "transient", retryable: true })
    })

    it("an unknown user or database is fatal", async () => {
      for (const path of ["nobody@127.0.0.1:PORT/postgres", "test@127.0.0.1:PORT/absent"]) {
        const run = connect(`postgres://${path.replace("PORT", `${postgres().port}`)}`)
        expect(await readingOf(run("SELECT 1"))).toMatchObject({ outcome: "fatal", retryable: false })
      }
    })

    it.each(["127.0.0.1", "localhost"])("a closed port of %s is unsent, so even a write is retried", async (host) => {
      const insert = connect(`postgres://test@${host}:${await closedPort()}/test`)("INSERT INTO t VALUES (2, 1)")
      expect(await readingOf(insert)).toMatchObject({ outcome: "unsent" })
      expect(await underPolicy(insert, { idempotent: false })).toMatchObject({ attempts: 3 })
    })
  })
})
