import * as Context from "effect/Context"
import type { SqlClient } from "effect/sql/SqlClient"

export interface Storage {
  readonly sql: SqlClient
  readonly table: string
  /** In milliseconds. */
  readonly lease: number
  readonly pollEvery: number
  readonly timeout: number
}

/** Where outboxes keep their messages. One store serves any number of them. */
export class OutboxStore extends Context.Service<OutboxStore, Storage>()("effect-resilience/OutboxStore") {}
