export * as RedisIdempotency from "./idempotency.ts"
