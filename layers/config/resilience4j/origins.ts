import type { Property, SectionName } from "./sections.ts"

/** The properties that each option is made from, for messages about the option. The first that applies is named. */
export const origins: ReadonlyArray<readonly [option: string, section: SectionName, property: Property]> = [
  ["timeout", "timelimiter", "timeoutDuration"],
  ["retry.maxAttempts", "retry", "maxAttempts"],
  ["retry.backoff", "retry", "waitDuration"],
  ["circuitBreaker.window", "circuitbreaker", "slidingWindowSize"],
  ["circuitBreaker.minimumCalls", "circuitbreaker", "minimumNumberOfCalls"],
  ["circuitBreaker.slowCall", "circuitbreaker", "slowCallDurationThreshold"],
  ["circuitBreaker.probes", "circuitbreaker", "permittedNumberOfCallsInHalfOpenState"],
  ["circuitBreaker.openFor", "circuitbreaker", "waitDurationInOpenState"],
  ["expected", "circuitbreaker", "ignoreExceptions"],
  ["expected", "retry", "ignoreExceptions"],
  ["bulkhead.maxConcurrent", "bulkhead", "maxConcurrentCalls"],
  ["bulkhead.maxConcurrent", "thread-pool-bulkhead", "maxThreadPoolSize"],
  ["rateLimit.limit", "ratelimiter", "limitForPeriod"]
]
