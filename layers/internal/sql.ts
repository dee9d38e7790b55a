// What the SQL stores have in common.
import * as Effect from "effect/Effect"
import * as SqlClient from "effect/sql/SqlClient"
import { InvalidPolicy } from "../../src/Errors.ts"
import type { Field } from "../../src/internal/options/fields.ts"
import { problem } from "../../src/internal/options/problems.ts"
import { text } from "./options.ts"

/** PostgreSQL cuts names off at 63 bytes, and those of indexes and the migrations table are made from this one. */
export const tableName: Field<string> = text(
  "up to 40 lower-case letters, digits and underscores",
  /^[a-z_][a-z0-9_]{0,39}$/
)

/** The application's client, which shares its transactions but not its renaming of columns. */
export const supportedClient = (name: string): Effect.Effect<SqlClient.SqlClient, InvalidPolicy, SqlClient.SqlClient> =>
  SqlClient.SqlClient.use((sql) =>
    sql.onDialectOrElse({ pg: () => true, sqlite: () => true, orElse: () => false })
      ? Effect.succeed(sql.withoutTransforms())
      : Effect.fail(
          new InvalidPolicy({ policy: name, problems: [problem("driver", sql.driver, "SQLite or PostgreSQL")] })
        )
  )
