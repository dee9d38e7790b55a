/** Where outboxes keep their messages: a SQLite file of their own, or the application's database. */
import { mkdirSync } from "node:fs"
import { dirname } from "node:path"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { MigrationError } from "effect/sql/Migrator"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { readOptions, span, text } from "../internal/options.ts"
import { supportedClient, tableName } from "../internal/sql.ts"
import { OutboxStore } from "./Storage.ts"
import { createTable } from "./table.ts"

export { OutboxStore } from "./Storage.ts"

export interface Options {
  /** It is created if it is not there. Default: `resilience_outbox`. */
  readonly table?: string | undefined
  /** How long a dead process keeps the messages that it was delivering. Default: 30 seconds. */
  readonly lease?: Duration.Input | undefined
  /** How often to look for retries that are due, and for other processes' messages. Default: 1 second. */
  readonly pollEvery?: Duration.Input | undefined
  /** How long a caller, or a shutdown, waits for the database. Default: 5 seconds. */
  readonly timeout?: Duration.Input | undefined
}

export type SetupError = InvalidPolicy | SqlError | MigrationError

const defaultTimeout = 5_000

const make = Effect.fnUntraced(function* (options: Options) {
  const fields = { table: tableName, lease: span, pollEvery: span, timeout: span }
  const given = yield* readOptions("OutboxStore", options, fields)
  const { table = "resilience_outbox", lease = 30_000, pollEvery = 1_000, timeout = defaultTimeout } = given
  const sql = yield* supportedClient("OutboxStore")
  yield* createTable(sql, table)
  return { sql, table, lease, pollEvery, timeout }
})

/**
 * Keeps messages in the application's SQLite or PostgreSQL database. A message that is sent inside one of its
 * transactions is stored if and only if that transaction commits. Give it the same client as the application has.
 *
 * ```ts
 * Notices.layer.pipe(Layer.provide(OutboxStore.layerSql()), Layer.provide(PgClient.layer({ url })))
 * ```
 */
export const layerSql = (options: Options = {}): Layer.Layer<OutboxStore, SetupError, SqlClient> =>
  Layer.effect(OutboxStore, make(options))

/**
 * Keeps messages in a SQLite file of their own, and makes its folder. Needs the package `@effect/sql-sqlite-node`.
 *
 * ```ts
 * Notices.layer.pipe(Layer.provide(OutboxStore.layerSqlite({ filename: "data/outbox.sqlite" })))
 * ```
 */
export const layerSqlite = ({
  filename,
  ...options
}: Options & { readonly filename: string }): Layer.Layer<OutboxStore, SetupError> => {
  const client = Effect.gen(function* () {
    // SQLite takes these names for databases that end with the process.
    const file = text("the path of a file", /^(?!:memory:$|file:)./)
    const given = { filename, timeout: options.timeout }
    const { timeout = 0 } = yield* readOptions("OutboxStore", given, { filename: file, timeout: span }, ["filename"])
    mkdirSync(dirname(filename), { recursive: true })
    // An optional peer, which those who use PostgreSQL need not install.
    const { SqliteClient } = yield* Effect.promise(() => import("@effect/sql-sqlite-node"))
    return SqliteClient.layer({ filename, busyTimeout: Math.max(timeout, defaultTimeout) })
  })
  return Layer.provide(layerSql(options), Layer.unwrap(client))
}
