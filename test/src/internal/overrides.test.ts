import { describe, expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Logger } from "effect"
import { Policy } from "effect-resilience"
import { engineOf } from "../../../src/engine/handle.ts"

const settingsUnder = (provider: ConfigProvider.ConfigProvider) =>
  Policy.make({
    name: "riskScore",
    idempotent: true,
    retry: { maxAttempts: 2 },
    circuitBreaker: {},
    rateLimit: { limit: 1, per: 1000, also: { per_day: { limit: 2, per: "1 day" } } }
  }).pipe(
    Effect.map((policy) => engineOf(policy).settings),
    Effect.provideService(ConfigProvider.ConfigProvider, provider)
  )

const fromEnv = (env: Record<string, string>) => ConfigProvider.fromEnv({ env })
const nested = (riskScore: object) => ConfigProvider.fromUnknown({ resilience: { riskScore } })

describe("overrides from the ConfigProvider", () => {
  it.effect.each([
    ["upper case", fromEnv({ RESILIENCE_RISK_SCORE_RETRY_MAX_ATTEMPTS: "5" })],
    ["upper case without word breaks", fromEnv({ RESILIENCE_RISKSCORE_RETRY_MAXATTEMPTS: "5" })],
    ["the names as they are", fromEnv({ resilience_riskScore_retry_maxAttempts: "5" })],
    ["a dotted name", fromEnv({ "resilience.riskScore.retry.maxAttempts": "5" })],
    ["constantCase", ConfigProvider.constantCase(fromEnv({ RESILIENCE_RISK_SCORE_RETRY_MAX_ATTEMPTS: "5" }))],
    ["an object", nested({ retry: { maxAttempts: 5 } })],
    ["a fallback provider", ConfigProvider.orElse(nested({ timeout: 9 }), nested({ retry: { maxAttempts: 5 } }))]
  ] as const)("reads %s", ([, provider]) =>
    Effect.map(settingsUnder(provider), ({ retry }) => expect(retry?.maxAttempts).toBe(5))
  )

  it.effect("reads durations, false, lists, and names of the user's", () =>
    Effect.gen(function* () {
      const settings = yield* settingsUnder(
        fromEnv({
          RESILIENCE_RISK_SCORE_TIMEOUT: "1.5s",
          RESILIENCE_RISK_SCORE_BUDGET: "false",
          RESILIENCE_RISK_SCORE_EXPECTED_0: "Gone",
          RESILIENCE_RISK_SCORE_EXPECTED_1: "Denied",
          RESILIENCE_RISK_SCORE_RATE_LIMIT_ALSO_PER_DAY_LIMIT: "7"
        })
      )
      expect(settings).toMatchObject({ timeout: 1500, budget: undefined, expected: ["Gone", "Denied"] })
      expect(settings.rateLimit?.limits[1]).toMatchObject({ name: "per_day", limit: 7 })
    })
  )

  it.effect("leaves alone the variables of a policy with a longer name", () =>
    Effect.map(settingsUnder(fromEnv({ RESILIENCE_RISK_SCORE_V2_TIMEOUT: "1s" })), ({ timeout }) =>
      expect(timeout).toBe(10_000)
    )
  )

  it.effect("starts two policies whose names differ by an option's, and warns of what might be a mistake", () => {
    const log: Array<string> = []
    const env = { RESILIENCE_ORDERS_RETRY_TIMEOUT: "2s", RESILIENCE_ORDERS_RETRY_MAX_ATTEMPTS: "5" }
    return Effect.gen(function* () {
      const orders = engineOf(yield* Policy.make({ name: "orders", idempotent: true, retry: {} })).settings
      const again = engineOf(yield* Policy.make({ name: "orders-retry" })).settings
      expect([orders.timeout, orders.retry?.maxAttempts, again.timeout]).toEqual([10_000, 5, 2000])
      expect(log).toEqual([
        expect.stringMatching(/_TIMEOUT is no option of orders, .* named ORDERS_RETRY$/),
        expect.stringMatching(/_MAX_ATTEMPTS is no option of orders-retry, .* named ORDERS$/)
      ])
    }).pipe(
      Effect.provideService(ConfigProvider.ConfigProvider, fromEnv(env)),
      Effect.provide(Logger.layer([Logger.make(({ message }) => log.push(String(message)))]))
    )
  })

  it.effect.each([
    [fromEnv({ RESILIENCE_RISK_SCORE_TIMEOT: "1s" }), /RESILIENCE_RISK_SCORE_TIMEOT is "1s"; .*no such option/],
    [fromEnv({ RESILIENCE_RISK_SCORE_RETRY_TRIES: "1" }), /RESILIENCE_RISK_SCORE_RETRY_TRIES.*start with timeout/],
    [nested({ retyr: { timeout: 1 } }), /resilience\.riskScore\.retyr\.timeout/],
    [fromEnv({ RESILIENCE_RISK_SCORE_CIRCUIT_BREAKER_FAILURE_RATE: "50" }), /failureRate is "50".*0\.5/],
    [fromEnv({ RESILIENCE_RISK_SCORE_RATE_LIMIT_ALSO_86400_LIMIT: "1" }), /ALSO is a number past 999/],
    [fromEnv({ RESILIENCE_RISK_SCORE_IDEMPOTENT: "true" }), /only code/],
    [fromEnv({ RESILIENCE_RISK_SCORE_BULKHEAD_MAX_CONCURRENT: "3" }), /does not declare this pattern/],
    [
      ConfigProvider.make(() => Effect.fail(new ConfigProvider.SourceError({ message: "vault is sealed" }))),
      /vault is sealed/
    ]
  ] as const)("stops start-up and names the cause: %#", ([provider, message]) =>
    Effect.map(Effect.flip(settingsUnder(provider)), (error) => expect(error.message).toMatch(message))
  )
})
