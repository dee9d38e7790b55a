import { describe, expect, it } from "vitest"
import { errorsOf, instance, loaded, policiesIn, warningsOf } from "./files.ts"

const shop = async (...args: Parameters<typeof policiesIn>) => (await policiesIn(...args)).shop
const properties = { name: "application.properties" }

describe("sections", () => {
  it("turns the instances of one name into one policy", async () => {
    const { policies, warnings } = await loaded(
      instance(
        "circuitbreaker",
        `slidingWindowType: TIME_BASED, slidingWindowSize: 45, minimumNumberOfCalls: 70, failureRateThreshold: 33.3,
         slowCallDurationThreshold: PT0.7S, slowCallRateThreshold: 90, permittedNumberOfCallsInHalfOpenState: 4,
         waitDurationInOpenState: 12s, maxWaitDurationInHalfOpenState: 1m, initialState: METRICS_ONLY`
      ) +
        instance("retry", "maxAttempts: 6, waitDuration: 40") +
        instance("ratelimiter", "limitForPeriod: 9, limitRefreshPeriod: 2s, timeoutDuration: 0") +
        instance("bulkhead", "maxConcurrentCalls: 7, maxWaitDuration: 15ms") +
        instance("timelimiter", "timeoutDuration: 900ms") +
        "management.metrics.resilience4j.retry: true\nbuild: '@version@'"
    )
    expect(warnings).toEqual([])
    expect(policies).toEqual({
      shop: {
        timeout: 900,
        order: "retry-outside",
        retry: { maxAttempts: 6, backoff: { initial: 40, factor: 1, max: 60, jitter: "proportional", spread: 0.5 } },
        circuitBreaker: {
          window: { time: 45_000 },
          minimumCalls: 70,
          failureRate: 0.333,
          slowCall: { after: 700, rate: 0.9 },
          probes: 4,
          openFor: 12_000,
          probeTimeout: 60_000,
          initialState: "MetricsOnly"
        },
        bulkhead: { maxConcurrent: 7, maxWait: 15 },
        rateLimit: { limit: 9, per: 2000, maxWait: 0 }
      }
    })
  })

  it("uses Resilience4j's defaults for what a section leaves out", async () => {
    const text = ["circuitbreaker", "retry", "ratelimiter", "bulkhead", "timelimiter"]
      .map((name) => instance(name, ""))
      .join("")
    expect(await shop(text)).toMatchObject({
      timeout: 1000,
      retry: { maxAttempts: 3, backoff: { initial: 500, factor: 1 } },
      circuitBreaker: { window: { calls: 100 }, minimumCalls: 100, failureRate: 0.5, probes: 10, openFor: 60_000 },
      bulkhead: { maxConcurrent: 25, maxWait: 0 },
      rateLimit: { limit: 50, per: 0.0005, maxWait: 5000 }
    })
    expect(await warningsOf(text)).toMatch(/500ns limits nothing/)
  })

  it("makes a thread pool a bulkhead with a queue, unless there is a plain one", async () => {
    const pool = instance("thread-pool-bulkhead", "maxThreadPoolSize: 6, coreThreadPoolSize: 2, queueCapacity: 3")
    const timed = pool + instance("timelimiter", "timeoutDuration: 4s")
    expect((await shop(timed))?.bulkhead).toEqual({ maxConcurrent: 6, maxQueue: 3, maxWait: 4000 })
    const both = await loaded(pool + instance("bulkhead", "maxConcurrentCalls: 2"))
    expect(both.policies.shop?.bulkhead).toEqual({ maxConcurrent: 2, maxWait: 0 })
    expect(both.warnings.join()).toMatch(/thread-pool-bulkhead\.instances\.shop: ignored/)
  })

  it("swaps retry and breaker by aspect order, and reports any other change", async () => {
    const retry = instance("retry", "")
    expect((await shop(`${retry}resilience4j.circuitbreaker.circuit-breaker-aspect-order: 5`))?.order).toBe(
      "retry-inside"
    )
    expect(await warningsOf(`${retry}resilience4j.bulkhead.bulkheadAspectOrder: 5`)).toMatch(
      /bulkheadAspectOrder: putting bulkhead outside retry/
    )
  })
})

describe("spelling", () => {
  it.each([
    "resilience4j:\n  Retry:\n    Instances:\n      shop:\n        MAX_ATTEMPTS: 8",
    "resilience4j:\n  retry.backends:\n    shop.max-attempts: '8'",
    "resilience4j.retry.instances.shop.maxRetryAttempts: 8",
    "resilience4j.retry.instances.shop: { maxAttempts: 8, maxRetryAttempts: 2 }",
    "resilience4j.retry.instances.shop.maxAttempts: 010",
    "resilience4j.retry.instances.shop.maxAttempts: 0x8",
    "shared: &shared { maxAttempts: 8 }\nresilience4j.retry.instances.shop: { <<: *shared }"
  ])("reads %j", async (text) => {
    expect((await shop(text))?.retry?.maxAttempts).toBe(8)
  })

  it("reads lenient enums, flags and numbers, older keys, and names with dots", async () => {
    const policies = await policiesIn(`
resilience4j.circuitBreaker.backends:
  "[shop.v2]": { slidingWindowType: count-based, ringBufferSizeInClosedState: 1_000, ringBufferSizeInHalfOpenState: 2,
    waitInterval: 2_000, enableExponentialBackoff: yes }
resilience4j.rate-limiter.limiters.My_Shop: { limitRefreshPeriod: 1H }
resilience4j.bulkhead.backends.My_Shop: { maxConcurrentCall: 3, maxWaitTime: 4 }`)
    expect(policies).toMatchObject({
      "shop.v2": { circuitBreaker: { window: { calls: 1000 }, probes: 2, openFor: { initial: 2000, factor: 1.5 } } },
      My_Shop: { rateLimit: { per: 3_600_000 }, bulkhead: { maxConcurrent: 3, maxWait: 4 } }
    })
  })

  const key = "resilience4j.retry.instances.shop.retryExceptions"
  const listIn = async (text: string) =>
    JSON.parse(JSON.stringify((await shop(text, properties))?.retry)).when?.retryExceptions

  it.each([
    `${key}=a.A, b.B`,
    `${key}[0]=a.A\n${key}[1]=b.B`,
    `${key}[]=a.A,b.B`,
    `${key}=[a.A,b.B]`,
    `${key}[0]=x\n${key}[1]=y\n${key}[2]=z\n#---\n${key}=a.A,b.B`
  ])("reads the list %j", async (text) => expect(await listIn(text)).toEqual(["a.A", "b.B"]))

  it("lets Spring's environment variables win", async () => {
    const env = {
      RESILIENCE4J_RETRY_INSTANCES_MYSHOP_MAXATTEMPTS: "9",
      RESILIENCE4J_RETRY_INSTANCES_MY_SHOP_WAIT_DURATION: "30ms",
      RESILIENCE4J_SOMETHING_ELSE: "1"
    }
    const { policies, warnings } = await loaded("resilience4j.retry.instances.my-Shop.maxAttempts: 2", { env })
    expect(policies).toMatchObject({ "my-Shop": { retry: { maxAttempts: 9, backoff: { initial: 30 } } } })
    expect(warnings).toEqual([])
  })
})

describe("inheritance", () => {
  const configs = (section: string, text: string) => `resilience4j.${section}.configs: { ${text} }\n`
  const breaker = async (text: string, own: string) =>
    (await shop(configs("circuitbreaker", text) + instance("circuitbreaker", own)))?.circuitBreaker

  it("follows a chain of bases down to default", async () => {
    const text = configs(
      "ratelimiter",
      "default: { timeoutDuration: 1 }, a: { limitRefreshPeriod: 2 }, b: { baseConfig: a, limitForPeriod: 3 }"
    )
    expect((await shop(text + instance("ratelimiter", "baseConfig: b")))?.rateLimit).toEqual({
      maxWait: 1,
      per: 2,
      limit: 3
    })
  })

  it("gives a breaker's named config nothing of default unless it asks", async () => {
    const text = "default: { failureRateThreshold: 20 }, alone: {}, asks: { baseConfig: default }"
    expect(await breaker(text, "")).toMatchObject({ failureRate: 0.2 })
    expect(await breaker(text, "baseConfig: alone")).toMatchObject({ failureRate: 0.5 })
    expect(await breaker(text, "baseConfig: asks")).toMatchObject({ failureRate: 0.2 })
  })

  it("gives a breaker the config of its name, without that config's base", async () => {
    const text = "default: { failureRateThreshold: 20 }, shop: { baseConfig: default, slidingWindowSize: 6 }"
    expect(await breaker(text, "")).toMatchObject({ failureRate: 0.5, window: { calls: 6 } })
  })

  it("clears an inherited list with an empty one", async () => {
    const text = configs("retry", "default: { retryExceptions: [IOException] }")
    expect((await shop(text + instance("retry", "")))?.retry?.when).toBeTypeOf("function")
    expect((await shop(text + instance("retry", "retryExceptions: []")))?.retry?.when).toBeUndefined()
  })

  it("takes instances.default for an instance like any other", async () => {
    const text = `resilience4j.retry.instances.default.maxAttempts: 9\n${instance("retry", "")}`
    expect((await shop(text))?.retry?.maxAttempts).toBe(3)
  })

  it("makes a breaker's wait constant when the instance sets only the duration", async () => {
    const text = "default: { waitDurationInOpenState: 1s, enableExponentialBackoff: true }"
    expect(await breaker(text, "waitDurationInOpenState: 2s")).toMatchObject({ openFor: 2000 })
  })

  it.each([
    [instance("retry", "baseConfig: default"), /shop\.baseConfig: there is no base called "default"/],
    [configs("retry", "a: { baseConfig: b }, b: { baseConfig: a }"), /cycle: a → b → a/],
    [configs("circuitbreaker", "shop: {}") + instance("circuitbreaker", "baseConfig: shop"), /cannot name itself/]
  ])("refuses %j", async (text, message) => {
    expect(await errorsOf(text)).toMatch(message)
  })
})

describe("waits", () => {
  it.each([
    ["waitDuration: 80, enableExponentialBackoff: true", { initial: 80, factor: 1.5, max: Infinity }, /^$/],
    ["waitDuration: 80, enableRandomizedWait: true, randomizedWaitFactor: 0.25", { spread: 0.25, max: 100 }, /^$/],
    ["waitDuration: 80, enableExponentialBackoff: false, exponentialBackoffMultiplier: 3", { factor: 1 }, /^$/],
    [
      "waitDuration: 80, exponentialBackoffMultiplier: 3",
      { factor: 3 },
      /Multiplier: .* without enableExponentialBackoff/
    ],
    ["waitDuration: 80, randomizedWaitFactor: 0.1", { spread: 0.1 }, /Factor: .* without enableRandomizedWait/],
    ["enableExponentialBackoff: true", { initial: 500, factor: 1.5 }, /without waitDuration beside it/],
    [
      "waitDuration: 80, enableExponentialBackoff: true, exponentialMaxWaitDuration: 1s",
      { max: 1000 },
      /without exponentialBackoffMultiplier/
    ],
    ["waitDuration: 80, enableRandomizedWait: true, randomizedWaitFactor: 0", { spread: 0.5 }, /always jittered/],
    ["waitDuration: { seconds: 2 }", { initial: 2000 }, /map of units; read as 2000ms/]
  ])("does what %s means", async (written, backoff, warning) => {
    const { policies, warnings } = await loaded(instance("retry", written))
    expect(policies.shop?.retry?.backoff).toMatchObject({ jitter: "proportional", ...backoff })
    expect(warnings.join()).toMatch(warning)
  })

  it("heeds an instance's flag though only its config sets the wait", async () => {
    const config = "resilience4j.retry.configs.default: { waitDuration: 80, enableExponentialBackoff: true }\n"
    const { policies, warnings } = await loaded(config + instance("retry", "enableExponentialBackoff: false"))
    expect(policies.shop?.retry?.backoff).toMatchObject({ initial: 80, factor: 1 })
    expect(warnings.join()).toMatch(/shop\.enableExponentialBackoff: .* without waitDuration beside it/)
  })
})

describe("messages", () => {
  it.each([
    ["retry", "maxAtempts: 2", /shop\.maxAtempts: unknown key/],
    ["retry", "maxWaitDuration: 2s", /did you mean exponentialMaxWaitDuration/],
    ["retry", "resultPredicate: a.B", /shop\.resultPredicate: a Java class cannot carry over.*retry\.when/],
    ["retry", "maxAttempts: ", /shop\.maxAttempts: has no value/],
    ["retry", "maxAttempts: 2, max-attempts: 4", /set twice/],
    ["retries", "maxAttempts: 2", /retries.*unknown section/],
    ["bulkhead", "queueCapacity: 2", /belongs under thread-pool-bulkhead/],
    ["timelimiter", "cancelRunningFuture: false", /cancelRunningFuture: false cannot carry over/],
    ["circuitbreaker", "initialState: HALF_OPEN", /initialState: .* starts closed/],
    ["circuitbreaker", "registerHealthIndicator: true", /no effect here.*registerHealthIndicator/]
  ])("warns of %s { %s }", async (section, written, message) => {
    expect(await warningsOf(instance(section, written))).toMatch(message)
  })

  it.each([
    [
      "retry",
      "maxAttempts: 0",
      /policies\.yml: resilience4j\.retry\.instances\.shop\.maxAttempts: is "0"; allowed: a whole/
    ],
    ["retry", "waitDuration: soon", /shop\.waitDuration: is "soon"; allowed: a duration/],
    ["retry", "maxAttempts: [1, 2]", /shop\.maxAttempts: is a list or a map/],
    ["retry", "'retryExceptions[1]': a.B", /no gap/],
    ["circuitbreaker", "failureRateThreshold: 0.5", /allowed: a percentage from 1 to 100/],
    ["circuitbreaker", "slidingWindowType: DAILY", /allowed: COUNT_BASED, TIME_BASED/],
    ["circuitbreaker", "slidingWindowSize: 2000000", /shop\.slidingWindowSize: is 2000000/],
    ["circuitbreaker", "enableExponentialBackoff: true, enableRandomizedWait: true", /not both/],
    ["timelimiter", "timeoutDuration: 0", /shop\.timeoutDuration: is 0/],
    ["thread-pool-bulkhead", "maxThreadPoolSize: 1, coreThreadPoolSize: 2", /at least coreThreadPoolSize/]
  ])("refuses %s { %s }", async (section, written, message) => {
    expect(await errorsOf(instance(section, written))).toMatch(message)
  })
})
