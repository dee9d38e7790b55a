/** State that lives in the application's own database, through `effect/sql`: SQLite or PostgreSQL. */
export * as SqlIdempotency from "./idempotency.ts"
