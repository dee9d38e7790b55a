import { mkdirSync } from "node:fs"
import { join } from "node:path"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Effect, Layer } from "effect"
import * as settings from "./settings.ts"

/** One client for the outbox and the idempotency keys, so that a key and its message commit together. */
export const Database = Layer.unwrap(
  Effect.map(settings.dataDir, (folder) => {
    mkdirSync(folder, { recursive: true })
    return SqliteClient.layer({ filename: join(folder, "outbox.sqlite") })
  })
)
