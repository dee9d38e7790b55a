import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Redacted } from "effect"
import type { Database } from "../support/databases.ts"

/** A PostgreSQL address, or the path of a SQLite file. */
export const databaseAt = (address: string): Database =>
  address.startsWith("postgres://")
    ? PgClient.layer({ url: Redacted.make(address) })
    : SqliteClient.layer({ filename: address })
