// The keys that Resilience4j knows.
import { relaxed } from "../internals.ts"
import * as V from "./values.ts"

const backoff = {
  enableExponentialBackoff: V.flag,
  exponentialBackoffMultiplier: V.multiplier,
  enableRandomizedWait: V.flag,
  randomizedWaitFactor: V.factor
}

/** Every property that carries over. A name means the same in each section that has it. */
export const kinds = {
  ...backoff,
  baseConfig: V.text,
  failureRateThreshold: V.percent,
  slowCallRateThreshold: V.percent,
  slowCallDurationThreshold: V.positiveDuration,
  slidingWindowType: V.oneOf("COUNT_BASED", "TIME_BASED"),
  slidingWindowSize: V.count,
  minimumNumberOfCalls: V.count,
  permittedNumberOfCallsInHalfOpenState: V.count,
  waitDurationInOpenState: V.wholeDuration,
  exponentialMaxWaitDurationInOpenState: V.wholeDuration,
  automaticTransitionFromOpenToHalfOpenEnabled: V.flag,
  maxWaitDurationInHalfOpenState: V.anyDuration,
  transitionToStateAfterWaitDuration: V.oneOf("OPEN", "CLOSED"),
  initialState: V.oneOf("CLOSED", "OPEN", "HALF_OPEN", "DISABLED", "FORCED_OPEN", "METRICS_ONLY"),
  recordExceptions: V.classes,
  ignoreExceptions: V.classes,
  retryExceptions: V.classes,
  maxAttempts: V.count,
  waitDuration: V.anyDuration,
  exponentialMaxWaitDuration: V.anyDuration,
  limitForPeriod: V.count,
  limitRefreshPeriod: V.positiveDuration,
  timeoutDuration: V.anyDuration,
  maxConcurrentCalls: V.count,
  maxWaitDuration: V.anyDuration,
  maxThreadPoolSize: V.integer,
  coreThreadPoolSize: V.integer,
  queueCapacity: V.integer,
  cancelRunningFuture: V.flag
}

export type Property = keyof typeof kinds
export type ValueOf<P extends Property> = (typeof kinds)[P] extends V.Kind<infer A> ? A : never

export type SectionName =
  "circuitbreaker" | "retry" | "ratelimiter" | "bulkhead" | "thread-pool-bulkhead" | "timelimiter"

export interface Section {
  readonly name: SectionName
  /** What `instances` may also be called. */
  readonly alias?: string
  readonly properties: ReadonlyArray<Property>
  readonly legacy?: Readonly<Record<string, Property>>
  /** Keys that name a Java class, each with the option that does its work here. */
  readonly classKeys?: Readonly<Record<string, string>>
  /** Keys that people make up, each with the one that they were after. */
  readonly mistakes?: Readonly<Record<string, Property>>
  /** Where its aspect stands by default. A smaller number is further out. */
  readonly aspect?: { readonly key: string; readonly order: number }
}

const backoffProperties = Object.keys(backoff) as Array<Property>

export const sections: ReadonlyArray<Section> = [
  {
    name: "retry",
    alias: "backends",
    properties: [
      ...backoffProperties,
      "maxAttempts",
      "waitDuration",
      "exponentialMaxWaitDuration",
      "retryExceptions",
      "ignoreExceptions"
    ],
    legacy: { maxRetryAttempts: "maxAttempts" },
    classKeys: {
      retryExceptionPredicate: "retry.when",
      resultPredicate: "retry.when",
      consumeResultBeforeRetryAttempt: "a listener for the Retrying event",
      intervalBiFunction: "retry.schedule"
    },
    mistakes: { maxWaitDuration: "exponentialMaxWaitDuration", randomizationFactor: "randomizedWaitFactor" },
    aspect: { key: "retryAspectOrder", order: 2147483642 }
  },
  {
    name: "circuitbreaker",
    alias: "backends",
    properties: [
      ...backoffProperties,
      "failureRateThreshold",
      "slowCallRateThreshold",
      "slowCallDurationThreshold",
      "slidingWindowType",
      "slidingWindowSize",
      "minimumNumberOfCalls",
      "permittedNumberOfCallsInHalfOpenState",
      "waitDurationInOpenState",
      "exponentialMaxWaitDurationInOpenState",
      "automaticTransitionFromOpenToHalfOpenEnabled",
      "maxWaitDurationInHalfOpenState",
      "transitionToStateAfterWaitDuration",
      "initialState",
      "recordExceptions",
      "ignoreExceptions"
    ],
    legacy: {
      ringBufferSizeInClosedState: "slidingWindowSize",
      ringBufferSizeInHalfOpenState: "permittedNumberOfCallsInHalfOpenState",
      waitInterval: "waitDurationInOpenState"
    },
    classKeys: {
      recordFailurePredicate: "classify",
      recordResultPredicate: "classify",
      ignoreExceptionPredicate: "classify"
    },
    aspect: { key: "circuitBreakerAspectOrder", order: 2147483643 }
  },
  {
    name: "ratelimiter",
    alias: "limiters",
    properties: ["limitForPeriod", "limitRefreshPeriod", "timeoutDuration"],
    aspect: { key: "rateLimiterAspectOrder", order: 2147483644 }
  },
  {
    name: "timelimiter",
    properties: ["timeoutDuration", "cancelRunningFuture"],
    aspect: { key: "timeLimiterAspectOrder", order: 2147483645 }
  },
  {
    name: "bulkhead",
    alias: "backends",
    properties: ["maxConcurrentCalls", "maxWaitDuration"],
    legacy: { maxConcurrentCall: "maxConcurrentCalls", maxWaitTime: "maxWaitDuration" },
    aspect: { key: "bulkheadAspectOrder", order: 2147483646 }
  },
  {
    name: "thread-pool-bulkhead",
    alias: "backends",
    properties: ["maxThreadPoolSize", "coreThreadPoolSize", "queueCapacity"]
  }
]

/** Keys and sections about Spring's monitoring, threads and class loading, which decide nothing about a call. */
export const inert: ReadonlyArray<string> = [
  "registerHealthIndicator",
  "allowHealthIndicatorToFail",
  "eventConsumerBufferSize",
  "subscribeForEvents",
  "writableStackTraceEnabled",
  "ignoreClassBindingExceptions",
  "failAfterMaxAttempts",
  "keepAliveDuration",
  "contextPropagators",
  "tags",
  "metrics"
]

export const inertSections: ReadonlyArray<string> = ["micrometer", "scheduled", "thread"]

/** The one of `names` that `written` spells. */
export const spelt = <Name extends string>(names: Iterable<Name>, written: string): Name | undefined => {
  const wanted = relaxed(written)
  for (const name of names) if (relaxed(name) === wanted) return name
  return undefined
}

export const propertiesOf = (section: Section): ReadonlyArray<Property> => ["baseConfig", ...section.properties]

export const groupsOf = (section: Section): ReadonlyArray<string> => [
  "configs",
  "instances",
  ...(section.alias ? [section.alias] : [])
]

export const root = "resilience4j"
