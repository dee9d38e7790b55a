/** Deferred writes: calls that are stored when their dependency is away, and delivered when it is back. */
export * from "./errors.ts"
export * as Outbox from "./Outbox.ts"
export * as OutboxStore from "./OutboxStore.ts"
