// Every statement on the outbox's table. A dead letter's state is `failed`. Times are on the database's clock.
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import { isPostgres } from "../internal/sql.ts"

export interface Counts {
  readonly waiting: number
  readonly dead: number
  /** Of the oldest waiting message, in milliseconds. */
  readonly age: number
}

interface Row {
  readonly sequence: number | bigint | string
  readonly id: string
  readonly element: string
  readonly attempts: number
}

export interface DeadRow extends Row {
  readonly last_failure: string | null
  readonly age: number
}

/** A message that this process holds for a lease. Claiming it spent an attempt, so that a crash counts as one. */
export interface Claim extends Row {
  /** Tells this claim from a later one of the same message. */
  readonly token: string
}

export type Order = "OldestFirst" | "NewestFirst"

/** With less room than this, writers on PostgreSQL take turns. Servers seldom allow as many connections. */
const nearlyFull = 1_000

/** The rows of one outbox. */
export class Rows {
  private readonly sql: SqlClient
  private readonly table: Fragment
  private readonly name: string
  private readonly mine: Fragment

  constructor(sql: SqlClient, table: string, name: string) {
    this.sql = sql
    this.table = sql`${sql(table)}`
    this.name = name
    this.mine = sql`queue_name = ${name}`
  }

  /**
   * Whether waiting and dead messages together have reached `maxDepth`. On PostgreSQL, where transactions cannot see each
   * other's rows, an `exact` answer may make other exact ones wait until this transaction ends.
   */
  isFull(maxDepth: number, exact: boolean): Effect.Effect<boolean, SqlError> {
    const { sql } = this
    if (!(exact && isPostgres(sql))) return this.holdsAtLeast(maxDepth)
    const lock = sql`SELECT 1 FROM pg_advisory_xact_lock(hashtext('effect-resilience/outbox'), hashtext(${this.name}))`
    return Effect.flatMap(this.holdsAtLeast(maxDepth - nearlyFull), (nearly) =>
      nearly ? Effect.andThen(lock, this.holdsAtLeast(maxDepth)) : Effect.succeed(false)
    )
  }

  /** Does nothing if the key is taken. */
  insert(key: string, element: string): Effect.Effect<unknown, SqlError> {
    const now = this.fromNow(0)
    return this.sql`
      INSERT INTO ${this.table} AS stored (id, queue_name, element, state, visible_at, created_at, updated_at)
      VALUES (${key}, ${this.name}, ${element}, 'pending', ${now}, ${now}, ${now})
      ON CONFLICT (id, queue_name) DO UPDATE SET
        element = excluded.element, state = 'pending', attempts = 0, last_failure = NULL,
        visible_at = excluded.visible_at, created_at = excluded.created_at
      WHERE stored.state = 'completed'`
  }

  /** Version 0.1.0 marks a delivered message as `completed`, and may stop before it has deleted it. */
  get deleteCompleted(): Effect.Effect<unknown, SqlError> {
    return this.sql`DELETE FROM ${this.table} WHERE ${this.mine} AND state = 'completed'`
  }

  get counts(): Effect.Effect<Counts, SqlError> {
    const groups = this.sql`
      SELECT state, COUNT(*) AS size, ${this.millisSince("MIN(created_at)")} AS age FROM ${this.table}
      WHERE ${this.mine} AND state IN ('pending', 'failed') GROUP BY state`
    return Effect.map(groups, (rows) => {
      const [pending, failed] = ["pending", "failed"].map((state) => rows.find((row) => row.state === state))
      return {
        waiting: Number(pending?.size ?? 0),
        dead: Number(failed?.size ?? 0),
        age: Math.max(0, Number(pending?.age ?? 0))
      }
    })
  }

  /** The stored text of a message that has not been delivered. */
  element(key: string): Effect.Effect<string | undefined, SqlError> {
    const rows = this.sql<{ element: string }>`
      SELECT element FROM ${this.table} WHERE ${this.mine} AND id = ${key} AND state <> 'completed'`
    return Effect.map(rows, ([row]) => row?.element)
  }

  /** Takes up to `limit` messages that are due, and that nobody has held within the last `lease` milliseconds. */
  claim(limit: number, order: Order, lease: number): Effect.Effect<Array<Claim>, SqlError> {
    const { sql } = this
    const token = crypto.randomUUID()
    const rows = sql<Row>`
      WITH due AS MATERIALIZED (
        SELECT sequence FROM ${this.table}
        WHERE ${this.mine} AND state = 'pending' AND visible_at <= ${this.fromNow(0)}
        AND (acquired_at IS NULL OR acquired_at < ${this.fromNow(-lease)})
        ORDER BY ${sql.literal(order === "OldestFirst" ? "visible_at" : "created_at DESC")}
        LIMIT CAST(${limit} AS BIGINT) ${sql.literal(isPostgres(sql) ? "FOR UPDATE SKIP LOCKED" : "")}
      )
      UPDATE ${this.table} SET acquired_at = ${this.fromNow(0)}, acquired_by = ${this.uuid(token)}, attempts = attempts + 1
      WHERE sequence IN (SELECT sequence FROM due)
      RETURNING sequence, id, element, attempts`
    return Effect.map(rows, (claimed) => claimed.map((row) => ({ ...row, attempts: Number(row.attempts), token })))
  }

  renew(claim: Claim): Effect.Effect<unknown, SqlError> {
    return this.sql`UPDATE ${this.table} SET acquired_at = ${this.fromNow(0)} WHERE ${this.heldBy(claim)}`
  }

  /** A delivery stands even if its lease has run out. */
  delete({ sequence }: Claim): Effect.Effect<unknown, SqlError> {
    return this.sql`DELETE FROM ${this.table} WHERE sequence = CAST(${String(sequence)} AS BIGINT)`
  }

  /** Puts the message back in its place, with its attempt unspent. */
  release(claim: Claim): Effect.Effect<unknown, SqlError> {
    return this.endClaim(claim, this.sql`attempts = attempts - 1`)
  }

  retryLater(claim: Claim, attempts: number, failure: string, millis: number): Effect.Effect<unknown, SqlError> {
    const changes = this.sql`attempts = ${attempts}, last_failure = ${failure}, visible_at = ${this.fromNow(millis)}`
    return this.endClaim(claim, changes)
  }

  markDead(claim: Claim, attempts: number, failure: string): Effect.Effect<unknown, SqlError> {
    return this.endClaim(claim, this.sql`state = 'failed', attempts = ${attempts}, last_failure = ${failure}`)
  }

  dead(after: number, limit: number): Effect.Effect<ReadonlyArray<DeadRow>, SqlError> {
    return this.sql<DeadRow>`
      SELECT sequence, id, element, attempts, last_failure, ${this.millisSince("created_at")} AS age FROM ${this.table}
      WHERE ${this.mine} AND state = 'failed' AND sequence > CAST(${after} AS BIGINT)
      ORDER BY sequence LIMIT CAST(${limit} AS BIGINT)`
  }

  /** Makes a dead letter wait for delivery again. With no key, every dead letter. */
  requeue(key?: string): Effect.Effect<number, SqlError> {
    const rows = this.sql`
      UPDATE ${this.table} SET state = 'pending', attempts = 0, visible_at = ${this.fromNow(0)}
      WHERE ${this.isDead(key)} RETURNING 1`
    return Effect.map(rows, ({ length }) => length)
  }

  discard(key: string): Effect.Effect<number, SqlError> {
    return Effect.map(this.sql`DELETE FROM ${this.table} WHERE ${this.isDead(key)} RETURNING 1`, ({ length }) => length)
  }

  private holdsAtLeast(depth: number): Effect.Effect<boolean, SqlError> {
    const limit = this.sql`CAST(${depth} AS BIGINT)`
    // Counting takes longer the deeper the outbox is. The span of the table's sequence is a ceiling that takes no time.
    const rows = this.sql`
      SELECT CASE
        WHEN (SELECT MAX(sequence) FROM ${this.table}) - (SELECT MIN(sequence) FROM ${this.table}) + 1 < ${limit} THEN 0
        ELSE (SELECT COUNT(*) FROM ${this.table} WHERE ${this.mine} AND state IN ('pending', 'failed'))
      END AS depth`
    return Effect.map(rows, ([row]) => Number(row?.depth) >= depth)
  }

  private endClaim(claim: Claim, changes: Fragment): Effect.Effect<unknown, SqlError> {
    return this.sql`
      UPDATE ${this.table} SET ${changes}, acquired_at = NULL, acquired_by = NULL, updated_at = ${this.fromNow(0)}
      WHERE ${this.heldBy(claim)}`
  }

  private heldBy({ sequence, token }: Claim): Fragment {
    return this.sql`sequence = CAST(${String(sequence)} AS BIGINT) AND acquired_by = ${this.uuid(token)}`
  }

  private isDead(key: string | undefined): Fragment {
    const dead = this.sql`${this.mine} AND state = 'failed'`
    return key === undefined ? dead : this.sql`${dead} AND id = ${key}`
  }

  private uuid(token: string): Fragment {
    return isPostgres(this.sql) ? this.sql`CAST(${token} AS UUID)` : this.sql`${token}`
  }

  private fromNow(millis: number): Fragment {
    const span = `${(millis / 1000).toFixed(3)} seconds`
    // PostgreSQL's `now()` would stand still in a transaction.
    return isPostgres(this.sql)
      ? this.sql`statement_timestamp() + CAST(${span} AS INTERVAL)`
      : this.sql`strftime('%Y-%m-%d %H:%M:%f', 'now', ${span})`
  }

  private millisSince(time: "created_at" | "MIN(created_at)"): Fragment {
    return this.sql.literal(
      isPostgres(this.sql)
        ? `CAST(extract(epoch FROM clock_timestamp() - ${time}) * 1000 AS FLOAT)`
        : `(julianday('now') - julianday(${time})) * 86400000`
    )
  }
}
