// What an outbox needs beyond PersistedQueue's interface: counting, listing and reviving its elements. These statements
// are the only code that knows the columns of PersistedQueue's table.
import * as Effect from "effect/Effect"
import * as Migrator from "effect/sql/Migrator"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"

export interface Counts {
  readonly waiting: number
  readonly dead: number
  /** Of the oldest waiting message, in milliseconds. */
  readonly age: number
}

export interface DeadRow {
  readonly sequence: number | bigint | string
  readonly id: string
  readonly element: string
  readonly attempts: number
  readonly last_failure: string | null
  readonly age: number
}

export const addIndex = (
  sql: SqlClient,
  table: string
): Effect.Effect<unknown, SqlError | Migrator.MigrationError, SqlClient> =>
  Migrator.make({})({
    table: `${table}_extras`,
    loader: Migrator.fromRecord({
      "0001_index_states": sql`CREATE INDEX ${sql(`idx_${table}_state`)} ON ${sql(table)} (queue_name, state, created_at)`
    })
  })

/** The rows of one outbox. */
export class Rows {
  private readonly sql: SqlClient
  private readonly table: Fragment
  private readonly mine: Fragment

  constructor(sql: SqlClient, table: string, name: string) {
    this.sql = sql
    this.table = sql`${sql(table)}`
    this.mine = sql`queue_name = ${name}`
  }

  /** Whether waiting and dead messages together have reached `maxDepth`. */
  isFull(maxDepth: number): Effect.Effect<boolean, SqlError> {
    const limit = this.sql`CAST(${maxDepth} AS BIGINT)`
    // Counting takes longer the deeper the outbox is. The span of the table's sequence is a ceiling that takes no time.
    const rows = this.sql`
      SELECT CASE
        WHEN (SELECT MAX(sequence) FROM ${this.table}) - (SELECT MIN(sequence) FROM ${this.table}) + 1 < ${limit} THEN 0
        ELSE (SELECT COUNT(*) FROM ${this.table} WHERE ${this.mine} AND state IN ('pending', 'failed'))
      END AS depth`
    return Effect.map(rows, ([row]) => Number(row?.depth) >= maxDepth)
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

  dead(after: number, limit: number): Effect.Effect<ReadonlyArray<DeadRow>, SqlError> {
    return this.sql<DeadRow>`
      SELECT sequence, id, element, attempts, last_failure, ${this.millisSince("created_at")} AS age FROM ${this.table}
      WHERE ${this.mine} AND state = 'failed' AND sequence > CAST(${after} AS BIGINT)
      ORDER BY sequence LIMIT CAST(${limit} AS BIGINT)`
  }

  /** Sends a waiting message to the back of the line. */
  postpone(key: string, millis: number): Effect.Effect<number, SqlError> {
    return this.update(this.sql`visible_at = ${this.fromNow(millis)}`, "pending", key)
  }

  bury(key: string): Effect.Effect<number, SqlError> {
    return this.update(this.sql`state = 'failed'`, "pending", key)
  }

  /** With no key, every dead letter. */
  revive(key?: string): Effect.Effect<number, SqlError> {
    return this.update(this.sql`state = 'pending', attempts = 0, visible_at = ${this.fromNow(0)}`, "failed", key)
  }

  discard(key: string): Effect.Effect<number, SqlError> {
    const rows = this.sql`DELETE FROM ${this.table} WHERE ${this.where("failed", key)} RETURNING 1`
    return Effect.map(rows, ({ length }) => length)
  }

  private update(changes: Fragment, state: string, key: string | undefined): Effect.Effect<number, SqlError> {
    const rows = this.sql`UPDATE ${this.table} SET ${changes} WHERE ${this.where(state, key)} RETURNING 1`
    return Effect.map(rows, ({ length }) => length)
  }

  private where(state: string, key: string | undefined): Fragment {
    const inState = this.sql`${this.mine} AND state = ${state}`
    return key === undefined ? inState : this.sql`${inState} AND id = ${key}`
  }

  // Times are on the database's clock, in the form in which PersistedQueue writes them.
  private fromNow(millis: number): Fragment {
    const span = this.sql.literal(`'${(millis / 1000).toFixed(3)} seconds'`)
    return this.sql.onDialectOrElse({
      pg: () => this.sql`clock_timestamp() + INTERVAL ${span}`,
      orElse: () => this.sql`strftime('%Y-%m-%d %H:%M:%f', 'now', ${span})`
    })
  }

  private millisSince(time: "created_at" | "MIN(created_at)"): Fragment {
    return this.sql.onDialectOrElse({
      pg: () => this.sql.literal(`CAST(extract(epoch FROM clock_timestamp() - ${time}) * 1000 AS FLOAT)`),
      orElse: () => this.sql.literal(`(julianday('now') - julianday(${time})) * 86400000`)
    })
  }
}
