import { spawnSync } from "node:child_process"
import { Effect } from "effect"
import { describe, expect, it } from "vitest"
import { longestWaits, type Traffic } from "../../cli/check/analysis.ts"
import { asJson, asText } from "../../cli/check/report.ts"
import { review } from "../../cli/check/review.ts"
import { instance, withEnvironment, write } from "../layers/config/files.ts"

const reviewed = async (text: string, given: Partial<Traffic> = {}, env = {}) => {
  const traffic = { rps: undefined, latency: undefined, ...given }
  const found = await Effect.runPromise(review([write({ "p.yml": text })], [], traffic).pipe(withEnvironment(env)))
  return { ...found, text: asText(found, traffic), json: JSON.parse(asJson(found)) }
}
const own = (options: string) => `resilience.a: { expected: [], ${options} }`

describe("worst cases", () => {
  const policy = `timeout: 1s, retry: { maxAttempts: 3, backoff: { initial: 100ms } },
    bulkhead: { maxConcurrent: 40, maxWait: 50ms }, rateLimit: { limit: 500, per: 1s, maxWait: 150ms }`

  it("adds up duration, load and concurrency", async () => {
    const { text, warnings } = await reviewed(own(policy), { rps: 200, latency: 100 })
    expect(warnings).toEqual([])
    expect(text).toContain("3.9s = 3 attempts × (200ms queueing + 1s timeout) + 300ms backoff")
    expect(text).toMatch(/3 requests for one call\s+1\.2× in a long outage.*\s+240 a second/)
    expect(text).toMatch(
      /20 = 200 a second × 100ms.*\s+200 = 200 a second × 1s.*\s+.*40 are enough while calls average under 200ms/
    )
  })

  it("counts hedges, which share the retries' budget", async () => {
    const { text } = await reviewed(own("timeout: 1s, hedge: { after: 100ms }, retry: { maxAttempts: 2 }"))
    expect(text).toContain("2.6s = 2 attempts × (200ms hedging + 1s timeout) + 200ms backoff")
    expect(text).toMatch(/6 requests for one call\s+1\.2×/)
  })

  it("lets the deadline cut the duration short, and says when nothing does", async () => {
    expect((await reviewed(own(`${policy}, deadline: 2s`))).text).toMatch(/worst-case duration +2s, the deadline/)
    expect((await reviewed(own("timeout: false"))).text).toMatch(/worst-case duration +unbounded/)
  })

  it.each([
    ["full", 500, 100 + 200 + 400 + 500],
    ["proportional", 500, 150 + 300 + 500 + 500],
    ["decorrelated", 1000, 300 + 900 + 1000 + 1000],
    ["none", Infinity, 100 + 200 + 400 + 800]
  ] as const)("bounds four waits with %s jitter", (jitter, max, total) => {
    expect(longestWaits({ initial: 100, factor: 2, max, jitter, spread: 0.5 }, 4)).toBe(total)
  })
})

describe("warnings", () => {
  const retry = "timeout: 1s, retry: { maxAttempts: 2, backoff: { initial: 100ms } }"
  const sparse = "circuitBreaker: { window: { time: 10s }, minimumCalls: 20 }"

  it.each<[string, string, string, RegExp, Partial<Traffic>?]>([
    [
      "past the deadline",
      `${retry}, deadline: 2s`,
      `${retry}, deadline: 2.1s`,
      /a\.deadline: .*raise deadline to 2\.1s, or set timeout to 950ms/
    ],
    [
      "a slow threshold at the timeout",
      "timeout: 1s, circuitBreaker: { slowCall: { after: 1s } }",
      "timeout: 1s, circuitBreaker: { slowCall: { after: 999ms } }",
      /slowCall\.after: .*lower it/
    ],
    [
      "a breaker with no timeout",
      "timeout: false, circuitBreaker: {}",
      "circuitBreaker: {}",
      /a\.timeout: a breaker with no timeout/
    ],
    [
      "a hedge at the timeout",
      "timeout: 1s, hedge: { after: 1s }",
      "timeout: 1s, hedge: {}",
      /hedge\.after: .*no hedge is ever sent/
    ],
    ["many probes", "circuitBreaker: { probes: 11 }", "circuitBreaker: { probes: 10 }", /probes: .*10 or fewer/],
    [
      "a minimum above the traffic",
      sparse,
      sparse.replace("20", "10"),
      /minimumCalls: at 1 a second.*never opens/,
      { rps: 1 }
    ],
    [
      "a minimum above the rate limit",
      `${sparse}, rateLimit: { limit: 1, per: 1s }`,
      `${sparse}, rateLimit: { limit: 2, per: 1s }`,
      /under the rate limit/
    ],
    [
      "a minimum above the window",
      "circuitBreaker: { window: { calls: 5 }, minimumCalls: 6 }",
      "circuitBreaker: { window: { calls: 5 } }",
      /raise window\.calls/
    ],
    [
      "no jitter",
      "retry: { backoff: { jitter: none } }",
      "retry: { maxAttempts: 1, backoff: { jitter: none } }",
      /jitter: .*set jitter to "full"/
    ],
    ["no budget", "retry: {}, budget: false", "retry: {}", /budget: .*by 3; remove/],
    [
      "traffic above the rate limit",
      "rateLimit: { limit: 9, per: 1s }",
      "rateLimit: { limit: 10, per: 1s }",
      /admits 9 a second/,
      { rps: 10 }
    ],
    [
      "a small bulkhead",
      "bulkhead: { maxConcurrent: 9 }",
      "bulkhead: { maxConcurrent: 10 }",
      /raise it above 10/,
      { rps: 100, latency: 100 }
    ],
    [
      "an option left to the code",
      "rateLimit: { limit: 5 }",
      "rateLimit: { limit: 5, per: 1s }",
      /rateLimit\.per: is missing, so the code must set it/
    ]
  ])("warns of %s, and not once it is mended", async (_, bad, good, message, traffic) => {
    expect((await reviewed(own(bad), traffic)).warnings).toEqual([expect.stringMatching(message)])
    expect((await reviewed(own(good), traffic)).warnings).toEqual([])
  })

  it("warns when no business errors are set apart", async () => {
    expect((await reviewed("resilience.a.circuitBreaker: {}")).warnings).toEqual([
      expect.stringMatching(/no business errors.*expected/)
    ])
  })

  it("names Resilience4j's keys for a Resilience4j file", async () => {
    const breaker = instance(
      "circuitbreaker",
      "permitted-number-of-calls-in-half-open-state: 30, ignoreExceptions: [Gone]"
    )
    expect((await reviewed(breaker)).warnings).toEqual([
      expect.stringMatching(/ignoreExceptions: Resilience4j would record every other 4xx/),
      expect.stringMatching(/no timeout in the file, so 10s applies/),
      expect.stringMatching(/instances\.shop\.permitted-number-of-calls-in-half-open-state: 30 probes/)
    ])
  })
})

describe("resolved settings", () => {
  it("have their defaults, the environment's values, and times in milliseconds", async () => {
    const text = own(
      "retry: {}, circuitBreaker: { openFor: { initial: 2s } }, rateLimit: { limit: 5, per: 1m, maxWait: Infinity }"
    )
    const { json } = await reviewed(text, {}, { RESILIENCE_A_TIMEOUT: "3s" })
    expect(Object.keys(json)).toEqual(["policies", "warnings", "errors"])
    expect(json.policies.a).toMatchObject({
      timeout: 3000,
      retry: { maxAttempts: 3, backoff: { initial: 200, max: 5000, jitter: "full" } },
      budget: { ratio: 0.2, reserve: 10 },
      circuitBreaker: { window: { calls: 100, time: 30_000 }, openFor: 2000, probes: 3 },
      rateLimit: { limit: 5, per: 60_000, maxWait: "Infinity" },
      order: "retry-inside"
    })
    expect((await reviewed(JSON.stringify({ resilience: json.policies }))).json.policies).toEqual(json.policies)
  })

  it("show overload control under the names that a file uses", async () => {
    const bulkhead = "bulkhead: { maxConcurrent: adaptive, maxLimit: 50, tenants: { acme: { weight: 2 } } }"
    const { json, warnings } = await reviewed(own(`timeout: 1s, hedge: {}, throttle: {}, ${bulkhead}`))
    expect(warnings).toEqual([])
    expect(json.policies.a).toMatchObject({
      hedge: { maxHedges: 2 },
      throttle: { factor: 1.2 },
      bulkhead: { maxConcurrent: "adaptive", maxLimit: 50, maxWait: 3000, tenants: { acme: { weight: 2 } } }
    })
    expect((await reviewed(JSON.stringify({ resilience: json.policies }))).json.policies).toEqual(json.policies)
  })

  it("are those of any policy when the file has only defaults", async () => {
    const { json } = await reviewed("resilience4j.bulkhead.configs.default.maxConcurrentCalls: 4")
    expect(json.policies.default.bulkhead.maxConcurrent).toBe(4)
  })

  it("are none when the file has neither policies nor defaults", async () => {
    const { json } = await reviewed("resilience4j.retry.retryAspectOrder: 7")
    expect([json.policies, json.errors]).toEqual([{}, []])
  })

  it("give way to errors for options that conflict, and for the environment's", async () => {
    expect((await reviewed(own("retry: { backoff: { initial: 2s, max: 1s } }"))).errors).toEqual([
      expect.stringMatching(/p\.yml: resilience\.a\.retry\.backoff\.max: is "1s"/)
    ])
    expect((await reviewed(own(""), {}, { RESILIENCE_A_TIMEOUT: "soon" })).errors).toEqual([
      expect.stringMatching(/^environment: a\.timeout: is "soon"/)
    ])
  })

  it("warns of a variable that suits only a policy which the file does not name", async () => {
    const doubts = async (text: string) =>
      (await reviewed(text, {}, { RESILIENCE_A_RETRY_TIMEOUT: "2s" })).warnings.filter((line) =>
        /^environment/.test(line)
      )
    expect(await doubts(own(""))).toEqual([expect.stringContaining("only if there is a policy named A_RETRY")])
    expect(await doubts(`${own("")}\nresilience.a-retry: {}`)).toEqual([])
  })
})

describe("the command", () => {
  const run = (...args: Array<string>) =>
    spawnSync(process.execPath, ["--conditions=effect-resilience-source", "cli/main.ts", "check", ...args], {
      encoding: "utf8"
    })
  const risky = () => write({ "p.yml": own(""), "p-live.yml": own("circuitBreaker: { probes: 50 }") })

  it("exits with 0 for warnings, and with 1 under --strict", () => {
    expect(run(risky(), "--profile", "live")).toMatchObject({
      status: 0,
      stdout: expect.stringContaining("1 policy, 1 warning")
    })
    expect(run(risky(), "--profile", "live", "--strict").status).toBe(1)
  })

  it("exits with 1 for errors, which --json lists", () => {
    const { status, stdout } = run(write({ "p.yml": own("timeout: soon") }), "--json")
    expect(status).toBe(1)
    expect(JSON.parse(stdout)).toEqual({
      policies: {},
      warnings: [],
      errors: [expect.stringContaining("resilience.a.timeout")]
    })
  })

  it("knows the user's own patterns from --patterns", () => {
    const file = write({ "p.yml": own("pause: { on: true }") })
    expect(run(file, "--patterns", "test/layers/config/pause.ts")).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/pause +on: true\s+wait: 5s/)
    })
  })

  it("refuses a bad flag", () => {
    expect(run(risky(), "--rps", "0")).toMatchObject({ status: 1, stderr: expect.stringContaining("a number above 0") })
  })
})
