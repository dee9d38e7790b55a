/** Idempotency keys in SQLite or PostgreSQL, committed together with the work that they guard. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import type * as Migrator from "effect/sql/Migrator"
import type * as SqlClient from "effect/sql/SqlClient"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { whole } from "../../src/internal/options/fields.ts"
import {
  type Claim,
  type IdempotencyStore,
  type Store,
  StoreUnavailable,
  type Verdict
} from "../http/idempotency/Store.ts"
import * as Wiring from "../http/idempotency/wiring.ts"
import { readOptions, span } from "../internal/options.ts"
import { migrate, supportedClient, tableName } from "../internal/sql.ts"

export interface Options {
  /** It is created if it is not there. Default: `resilience_idempotency`. */
  readonly table?: string | undefined
  /** New keys are refused at this many. Other processes' keys are counted at each sweep. Default: 10 million. */
  readonly maxKeys?: number | undefined
  /** How often expired keys are deleted. Default: 1 minute. */
  readonly sweepEvery?: Duration.Input | undefined
}

interface Row {
  readonly version: number
  readonly fingerprint: string
  readonly response: string | null
  /** SQLite has numbers for booleans. */
  readonly leased: boolean | number
}

const version = 1
const sweepBatch = 1_000

const createTable = (sql: SqlClient.SqlClient, name: string) =>
  migrate(sql, `${name}_migrations`, {
    "0001_create_table": Effect.andThen(
      sql`CREATE TABLE ${sql(name)} (
          key TEXT PRIMARY KEY,
          version INTEGER NOT NULL,
          fingerprint TEXT NOT NULL,
          token TEXT NOT NULL,
          lease_ends BIGINT NOT NULL,
          expires_at BIGINT NOT NULL,
          response TEXT
        )`,
      sql`CREATE INDEX ${sql(`${name}_expiry`)} ON ${sql(name)} (expires_at)`
    )
  })

const verdictOf = (row: Row, claim: Claim): Verdict => {
  if (row.fingerprint !== claim.fingerprint) return { _tag: "Mismatch" }
  if (row.response !== null) return { _tag: "Completed", response: row.response }
  return { _tag: row.leased ? "Running" : "Abandoned" }
}

const unavailable = Effect.mapError((cause: unknown) => new StoreUnavailable({ cause }))

const make = Effect.fnUntraced(function* (options: Options) {
  const given = yield* readOptions("SqlIdempotency", options, { table: tableName, maxKeys: whole(1), sweepEvery: span })
  const { table: name = "resilience_idempotency", maxKeys = 10_000_000, sweepEvery = 60_000 } = given
  const sql = yield* supportedClient("SqlIdempotency")
  yield* createTable(sql, name)

  const table = sql(name)
  // The database's clock, in milliseconds since 1970. PostgreSQL's `now()` would stand still in a transaction.
  const now = sql.onDialectOrElse({
    pg: () => sql.literal("CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)"),
    orElse: () => sql.literal("CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)")
  })
  const after = (millis: number) => sql`${now} + CAST(${millis} AS BIGINT)`
  const isMine = (claim: Claim) => sql`key = ${claim.key} AND token = ${claim.token}`

  // Counting for each claim would be slow, so this is the last sweep's count with this process's changes since.
  let keys = 0
  const recount = Effect.map(sql`SELECT COUNT(*) AS keys FROM ${table}`, ([row]) => (keys = Number(row?.keys)))
  yield* recount

  /** Takes the key if it is new, expired or abandoned, whatever a read said a moment ago. */
  const take = (claim: Claim) => sql`
    INSERT INTO ${table} AS old (key, version, fingerprint, token, lease_ends, expires_at)
    VALUES (${claim.key}, ${version}, ${claim.fingerprint}, ${claim.token}, ${after(claim.lease)}, ${after(claim.timeToLive)})
    ON CONFLICT (key) DO UPDATE SET
      version = excluded.version, fingerprint = excluded.fingerprint, token = excluded.token,
      lease_ends = excluded.lease_ends, expires_at = excluded.expires_at, response = NULL
    WHERE old.expires_at <= ${now} OR (
      ${sql.literal(claim.takeOver ? "TRUE" : "FALSE")} AND old.response IS NULL
      AND old.lease_ends <= ${now} AND old.fingerprint = excluded.fingerprint
    )
    RETURNING key`

  // Reading first keeps replays and waiting duplicates from taking a lock.
  const claimKey = Effect.fnUntraced(function* (claim: Claim): Effect.fn.Return<Verdict, SqlError | Error> {
    const [row] = yield* sql<Row>`
      SELECT version, fingerprint, response, lease_ends > ${now} AS leased
      FROM ${table} WHERE key = ${claim.key} AND expires_at > ${now}`
    if (row !== undefined) {
      if (Number(row.version) !== version) return yield* Effect.fail(new Error(`Unknown format version ${row.version}`))
      const verdict = verdictOf(row, claim)
      if (verdict._tag !== "Abandoned" || !claim.takeOver) return verdict
    } else {
      if (keys >= maxKeys) return { _tag: "Full" }
      keys++
    }
    return (yield* take(claim)).length === 1 ? { _tag: "Claimed" } : yield* claimKey(claim)
  })

  // The outer test of the expiry spares a key that was claimed again while PostgreSQL waited for its row.
  yield* sql`
    DELETE FROM ${table}
    WHERE key IN (SELECT key FROM ${table} WHERE expires_at <= ${now} LIMIT ${sql.literal(String(sweepBatch))})
    AND expires_at <= ${now} RETURNING 1`.pipe(
    Effect.repeat({ while: (deleted) => deleted.length === sweepBatch, schedule: Schedule.spaced("10 millis") }),
    Effect.andThen(recount),
    Effect.ignore({ log: "Warn", message: "SqlIdempotency: expired keys could not be deleted" }),
    Effect.schedule(Schedule.spaced(sweepEvery)),
    Effect.forkScoped
  )

  return {
    claim: (claim) => unavailable(claimKey(claim)),
    renew: (claim) =>
      sql`UPDATE ${table} SET lease_ends = ${after(claim.lease)}, expires_at = ${after(claim.timeToLive)}
        WHERE ${isMine(claim)} AND response IS NULL`.pipe(Effect.asVoid, unavailable),
    complete: (claim, response) =>
      sql`UPDATE ${table} SET response = ${response}, expires_at = ${after(claim.timeToLive)}
        WHERE ${isMine(claim)} AND expires_at > ${now} RETURNING key`.pipe(
        Effect.map((rows) => rows.length === 1),
        unavailable
      ),
    release: (claim) =>
      sql`DELETE FROM ${table} WHERE ${isMine(claim)} AND response IS NULL RETURNING 1`.pipe(
        Effect.tap((rows) => Effect.sync(() => (keys -= rows.length))),
        Effect.asVoid,
        unavailable
      ),
    transaction: (work) =>
      Effect.mapError(sql.withTransaction(work), (error) =>
        isSqlError(error) ? new StoreUnavailable({ cause: error }) : error
      )
  } satisfies Store
})

/**
 * Keeps keys in the application's database. Each keyed handler runs in a transaction that also stores its response, so
 * its work on this `SqlClient` takes effect exactly once, even across crashes. Keep remote calls out of such handlers.
 *
 * ```ts
 * Routes.pipe(Layer.provide(SqlIdempotency.layer()), Layer.provide(PgClient.layer({ url })))
 * ```
 */
export const layer = (
  options: Options = {}
): Layer.Layer<IdempotencyStore, InvalidPolicy | SqlError | Migrator.MigrationError, SqlClient.SqlClient> =>
  Wiring.layer(make(options))
