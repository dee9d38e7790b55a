export * as RedisIdempotency from "./idempotency.ts"
export * as RedisSharing from "./RedisSharing.ts"
