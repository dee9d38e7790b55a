export * as RedisIdempotency from "./idempotency.ts"
export * as RedisConnection from "./RedisConnection.ts"
export * as RedisSharing from "./RedisSharing.ts"
