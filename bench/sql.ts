// `ResilientSql.transaction` beside `sql.withTransaction`, for a transfer of three statements. SQLite syncs each commit to
// disk. The PostgreSQL that this starts does not, so its round trips weigh as much as they ever can.
// The argument is the number of transactions in each round.
import { Effect } from "effect"
import { SqlClient } from "effect/sql"
import { Policy } from "effect-resilience"
import { ResilientSql } from "effect-resilience/layers/sql"
import { newPostgres, newSqlite } from "../test/support/databases.ts"
import { startPostgres } from "../test/support/postgres.ts"
import { shareOfBare } from "./shareOfBare.ts"

const calls = Number(process.argv[2] ?? 1_000)

const measure = Effect.fnUntraced(function* (callers: number) {
  const sql = yield* SqlClient.SqlClient
  yield* sql`CREATE TABLE accounts (id INT PRIMARY KEY, cents INT NOT NULL)`
  const accounts = Array.from({ length: 1_000 }, (_, id) => `(${id}, 0)`)
  yield* sql.unsafe(`INSERT INTO accounts VALUES ${accounts}`)
  let next = 0
  const transfer = Effect.gen(function* () {
    const from = (2 * next++) % 1_000
    yield* sql`SELECT cents FROM accounts WHERE id = ${from}`
    yield* sql`UPDATE accounts SET cents = cents - 1 WHERE id = ${from}`
    yield* sql`UPDATE accounts SET cents = cents + 1 WHERE id = ${from + 1}`
  })
  const policy = yield* Policy.make({
    name: "database",
    idempotent: false,
    timeout: "5 seconds",
    retry: {},
    bulkhead: { maxConcurrent: 10 },
    circuitBreaker: {}
  })
  return yield* shareOfBare(calls, callers, sql.withTransaction(transfer), ResilientSql.transaction(transfer, policy))
}, Effect.scoped)

const postgres = await startPostgres()
const databases = {
  PostgreSQL: newPostgres(() => postgres),
  "PostgreSQL with tighter session timeouts": newPostgres(() => postgres, {
    startupParameters: { statement_timeout: "4s", lock_timeout: "3s" }
  }),
  SQLite: newSqlite
}
try {
  const rows: Record<string, unknown> = {}
  for (const [name, database] of Object.entries(databases)) {
    for (const callers of [1, 8]) {
      rows[`${name}, ${callers} at a time`] = await Effect.runPromise(Effect.provide(measure(callers), database))
    }
  }
  console.table(rows)
} finally {
  await postgres.stop()
}
