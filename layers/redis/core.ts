// All that sharing needs of the core beyond its public contract: it works on the limiter's and the breaker's own state.
export { LinkedList, type ListNode } from "../../src/internal/collections/LinkedList.ts"
export { Timers } from "../../src/internal/time/Timers.ts"
export type { Breaker } from "../../src/patterns/circuitBreaker/Breaker.ts"
export type { Circuit } from "../../src/patterns/circuitBreaker/Circuit.ts"
export * as Machine from "../../src/patterns/circuitBreaker/machine.ts"
export { openWaits } from "../../src/patterns/circuitBreaker/openWaits.ts"
export * from "../../src/patterns/rateLimit/sharing.ts"
