// How many keys and bytes each caller has in the SQL idempotency store. Counting the keys' own table would scan it, and
// a counter in each handler's transaction would make a caller's transactions conflict. So each process adds its changes
// to a small table of totals, once a second.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { MigrationError } from "effect/sql/Migrator"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import { noUsage, sum, type Usage, usagePeriod } from "../http/idempotency/quota.ts"
import type { Claim } from "../http/idempotency/Store.ts"
import { migrate } from "../internal/sql.ts"

export interface UsageTable {
  /** Runs `decide` on the latest figures. A change that it records is seen by the very next decision. */
  readonly read: <A>(claim: Claim, decide: (total: Usage, own: Usage) => A) => Effect.Effect<A, SqlError>
  readonly record: (claim: Claim, change: Usage) => void
  /** Writes what has been recorded. Run one at a time. */
  readonly flush: Effect.Effect<void, SqlError>
}

/** The name under which all callers are counted together. */
const everyone = "*"
/** Far below either database's limit on a statement's parameters. */
const rowsPerStatement = 200

/** `now` is the database's clock, in milliseconds. */
export const makeUsageTable: (
  sql: SqlClient,
  name: string,
  now: Fragment
) => Effect.Effect<UsageTable, SqlError | MigrationError> = Effect.fnUntraced(function* (
  sql: SqlClient,
  name: string,
  now: Fragment
) {
  const table = sql(name)
  // With a list of migrations of its own, adding this table to an existing store needs no lock that a backup holds.
  yield* migrate(sql, `${name}_migrations`, {
    "0001_create_table": Effect.andThen(
      sql`CREATE TABLE ${table} (
        caller TEXT NOT NULL,
        expires_at BIGINT NOT NULL,
        keys BIGINT NOT NULL,
        bytes BIGINT NOT NULL,
        PRIMARY KEY (caller, expires_at)
      )`,
      sql`CREATE INDEX ${sql(`${name}_expiry`)} ON ${table} (expires_at)`
    )
  })

  /** What this process has yet to write, by the keys' `timeToLive` and then by caller. */
  const unwritten = new Map<number, Map<string, Usage>>()

  const add = (timeToLive: number, caller: string, change: Usage): void => {
    const changes = unwritten.get(timeToLive) ?? new Map<string, Usage>()
    unwritten.set(timeToLive, changes)
    const next = sum(changes.get(caller) ?? noUsage, change)
    if (next.keys === 0 && next.bytes === 0) changes.delete(caller)
    else changes.set(caller, next)
  }

  const write = (timeToLive: number, changes: ReadonlyArray<readonly [caller: string, change: Usage]>) => {
    const period = sql`CAST(${usagePeriod(timeToLive)} AS BIGINT)`
    const periodEnd = sql`((${now} + CAST(${timeToLive} AS BIGINT)) / ${period} + 1) * ${period}`
    const rows = changes.map(([caller, { keys, bytes }]) => sql`(${caller}, ${periodEnd}, ${keys}, ${bytes})`)
    return sql`
      INSERT INTO ${table} AS old (caller, expires_at, keys, bytes) VALUES ${sql.csv(rows)}
      ON CONFLICT (caller, expires_at) DO UPDATE SET keys = old.keys + excluded.keys, bytes = old.bytes + excluded.bytes
    `.unprepared
  }

  const flush = Effect.gen(function* () {
    for (const [timeToLive, changes] of unwritten) {
      // Every process locks rows in the same order, so that two cannot deadlock.
      const sorted = [...changes].sort(([a], [b]) => (a < b ? -1 : 1))
      for (const batch of Arr.chunksOf(sorted, rowsPerStatement)) {
        yield* write(timeToLive, batch)
        for (const [caller, { keys, bytes }] of batch) add(timeToLive, caller, { keys: -keys, bytes: -bytes })
      }
    }
  })

  return {
    read: (claim, decide) =>
      Effect.map(
        sql`SELECT caller, SUM(keys) AS keys, SUM(bytes) AS bytes FROM ${table}
          WHERE caller IN (${everyone}, ${claim.caller}) AND expires_at > ${now} GROUP BY caller`,
        (rows) => {
          const usageOf = (caller: string): Usage => {
            const row = rows.find((row) => row.caller === caller)
            const written = { keys: Number(row?.keys ?? 0), bytes: Number(row?.bytes ?? 0) }
            return [...unwritten.values()].reduce(
              (usage, changes) => sum(usage, changes.get(caller) ?? noUsage),
              written
            )
          }
          return decide(usageOf(everyone), usageOf(claim.caller))
        }
      ),
    record: ({ timeToLive, caller }, change) => {
      add(timeToLive, everyone, change)
      add(timeToLive, caller, change)
    },
    flush
  } satisfies UsageTable
})
