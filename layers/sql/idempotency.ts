/** Idempotency keys in SQLite or PostgreSQL, committed together with the work that they guard. */
import type * as ByteSize from "effect/ByteSize"
import * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import type * as Migrator from "effect/sql/Migrator"
import type * as SqlClient from "effect/sql/SqlClient"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { redactCause } from "../../src/extend/Adapter.ts"
import { whole } from "../../src/extend/Options.ts"
import { checkRoomForKey, hasRoomForResponse } from "../http/idempotency/quota.ts"
import { type Claim, IdempotencyStore, type Store, StoreUnavailable, type Verdict } from "../http/idempotency/Store.ts"
import { byteSize, readOptions, span } from "../internal/options.ts"
import { migrate, supportedClient, tableName } from "../internal/sql.ts"
import { within } from "../internal/within.ts"
import { makeUsageTable } from "./idempotencyUsage.ts"

export interface Options {
  /** It is created if it is not there. Default: `resilience_idempotency`. */
  readonly table?: string | undefined
  /** One caller can use half of this, and of `maxSize`. Default: 20 million. */
  readonly maxKeys?: number | undefined
  /** New keys are refused once the stored responses reach this size. Default: 16 GiB. */
  readonly maxSize?: ByteSize.Input | undefined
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
/** Small enough that a delete does not hold up SQLite's one connection, or the event loop that it runs on. */
const sweepBatch = 200
/** In milliseconds. It is how late other replicas learn of a caller's usage, and how much of it a crash forgets. */
const flushEvery = 1_000

const createTable = (sql: SqlClient.SqlClient, name: string) =>
  Effect.andThen(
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

/** Repeats a task in the background, whatever becomes of each run. */
const repeatEvery = (millis: number, failure: string, task: Effect.Effect<unknown, SqlError>) =>
  task.pipe(
    Effect.catch((error) => Effect.logWarning(`SqlIdempotency: ${failure}`, redactCause(Cause.fail(error)))),
    Effect.schedule(Schedule.spaced(millis)),
    Effect.forkScoped
  )

const verdictOf = (row: Row, claim: Claim): Verdict => {
  if (row.fingerprint !== claim.fingerprint) return { _tag: "Mismatch" }
  if (row.response !== null) return { _tag: "Completed", response: row.response }
  return { _tag: row.leased ? "Running" : "Abandoned" }
}

const unavailable = Effect.mapError((cause: unknown) => new StoreUnavailable({ cause }))

const make = Effect.fnUntraced(function* (options: Options) {
  const given = yield* readOptions("SqlIdempotency", options, {
    table: tableName,
    maxKeys: whole(1),
    maxSize: byteSize,
    sweepEvery: span
  })
  const {
    table: name = "resilience_idempotency",
    maxKeys = 20_000_000,
    maxSize = 16 * 2 ** 30,
    sweepEvery = 60_000
  } = given
  const sql = yield* supportedClient("SqlIdempotency")
  yield* migrate(sql, `${name}_migrations`, { "0001_create_table": createTable(sql, name) })

  const table = sql(name)
  // The database's clock, in milliseconds since 1970. PostgreSQL's `now()` would stand still in a transaction.
  const now = sql.onDialectOrElse({
    pg: () => sql.literal("CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)"),
    orElse: () => sql.literal("CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)")
  })
  const after = (millis: number) => sql`${now} + CAST(${millis} AS BIGINT)`
  const isMine = (claim: Claim) => sql`key = ${claim.key} AND token = ${claim.token}`

  const capacity = { keys: maxKeys, bytes: maxSize }
  const usageTableName = `${name}_usage`
  const usage = yield* makeUsageTable(sql, usageTableName, now)
  // A database that is down must not hold up the shutdown.
  const lastFlush = usage.flush.pipe(
    within(flushEvery, (timeout) => timeout),
    Effect.interruptible,
    Effect.ignore
  )
  yield* Effect.addFinalizer(() => lastFlush)
  yield* repeatEvery(flushEvery, "callers' usage could not be written", usage.flush)

  /** Counts a new key if there is room for it, and otherwise says why there is none. */
  const reserveKey = (claim: Claim) =>
    usage.read(claim, (total, own) => {
      const noRoom = checkRoomForKey(capacity, total, own)
      if (noRoom === undefined) usage.record(claim, { keys: 1, bytes: 0 })
      return noRoom
    })

  /** Counts the response, or its summary if the caller has no room left, and gives the one to store. */
  const reserveResponse = (claim: Claim, response: string, summary: string | undefined) => {
    const reserve = (text: string) => {
      usage.record(claim, { keys: 0, bytes: text.length })
      return text
    }
    return summary === undefined
      ? Effect.sync(() => reserve(response))
      : usage.read(claim, (total, own) => reserve(hasRoomForResponse(capacity, total, own) ? response : summary))
  }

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
      const noRoom = yield* reserveKey(claim)
      if (noRoom !== undefined) return { _tag: noRoom }
    }
    const taken = yield* Effect.onExit(take(claim), (exit) =>
      Effect.sync(() => {
        const added = Exit.isSuccess(exit) && exit.value.length === 1
        if (row === undefined && !added) usage.record(claim, { keys: -1, bytes: 0 })
      })
    )
    return taken.length === 1 ? { _tag: "Claimed" } : yield* claimKey(claim)
  })

  // The outer test of the expiry spares a key that was claimed again while PostgreSQL waited for its row.
  const deleteExpired = (from: string, primaryKey: string) =>
    sql`
      DELETE FROM ${sql(from)} WHERE (${sql.literal(primaryKey)}) IN (
        SELECT ${sql.literal(primaryKey)} FROM ${sql(from)}
        WHERE expires_at <= ${now} LIMIT ${sql.literal(String(sweepBatch))}
      ) AND expires_at <= ${now} RETURNING 1`.pipe(
      Effect.repeat({ while: (deleted) => deleted.length === sweepBatch, schedule: Schedule.spaced("2 millis") })
    )
  const sweep = Effect.andThen(deleteExpired(name, "key"), deleteExpired(usageTableName, "caller, expires_at"))
  yield* repeatEvery(sweepEvery, "expired keys could not be deleted", sweep)

  return {
    claim: (claim) => unavailable(claimKey(claim)),
    renew: (claim) =>
      sql`UPDATE ${table} SET lease_ends = ${after(claim.lease)}, expires_at = ${after(claim.timeToLive)}
        WHERE ${isMine(claim)} AND response IS NULL`.pipe(Effect.asVoid, unavailable),
    complete: (claim, response, summary) =>
      reserveResponse(claim, response, summary).pipe(
        Effect.flatMap(
          (text) => sql`UPDATE ${table} SET response = ${text}, expires_at = ${after(claim.timeToLive)}
            WHERE ${isMine(claim)} AND expires_at > ${now} RETURNING key`
        ),
        Effect.map((rows) => rows.length === 1),
        unavailable
      ),
    release: (claim) =>
      sql`DELETE FROM ${table} WHERE ${isMine(claim)} AND response IS NULL RETURNING 1`.pipe(
        Effect.map((rows) => usage.record(claim, { keys: -rows.length, bytes: 0 })),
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
  Layer.effect(IdempotencyStore, make(options))
