/** SQLite and PostgreSQL, through `effect/sql`: protected transactions, and state in the application's own database. */
export * as SqlIdempotency from "./idempotency.ts"
export * as ResilientSql from "./ResilientSql.ts"
