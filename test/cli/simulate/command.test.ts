import { spawnSync } from "node:child_process"
import { readFileSync, symlinkSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { makeProgress } from "../../../cli/simulate/progress.ts"
import { write } from "../../layers/config/files.ts"
import { simulate } from "./run.ts"

const policies = `resilience:
  risk: { timeout: 800ms, retry: { maxAttempts: 3 }, circuitBreaker: {}, bulkhead: { maxConcurrent: 30 } }
  mail: { timeout: 40ms }
`
const small = ["--rps", "20", "--duration", "30s"]

const files = (beside: Record<string, string> = {}) => {
  const file = write({ "policies.yml": policies, ...beside })
  return { file, at: (name: string) => join(dirname(file), name) }
}

const runsOf = async (args: ReadonlyArray<string>, env = {}) =>
  JSON.parse((await simulate([...args, "--json"], env)).out).runs

describe("the table", () => {
  it("shows a policy beside a timeout alone, with its phases", async () => {
    const { out } = await simulate([files().file, "--policy", "risk", "--scenario", "outage", ...small])
    expect(out).toContain("seed 1, idempotent calls, rps 20, duration 30s")
    expect(out).toMatch(
      /Policy risk +success +goodput +refused +p50 +p99 +p99 all +load +in flight +retries +detect +recover/
    )
    expect(out).toMatch(/\n {2}risk +\d.*\n {4}0-5 s +9\d\.\d% .*\n {4}5-15 s, trouble /)
    expect(out).toMatch(/\n {2}timeout only +6\d\.\d% .* 1\.00× .* - +0 ms\n/)
  })

  it("covers every policy and every built-in scenario by default", async () => {
    const runs = await runsOf([files().file, "--rps", "5", "--duration", "6s"])
    const names = "healthy outage brownout slowdown overload shrink tail quota herd noisy-tenant".split(" ")
    expect(runs.map(({ policy, scenario }: Record<string, string>) => `${policy} ${scenario}`)).toEqual(
      ["risk", "mail"].flatMap((policy) => names.map((name) => `${policy} ${name}`))
    )
    // Each baseline has the timeout of its own policy.
    expect(runs[0].results.baseline.timedOut).toBe(0)
    expect(runs[10].results.baseline.timedOut).toBeGreaterThan(0)
  })

  it("tells baselines apart however their timeouts are written", async () => {
    const { at } = files({
      "two.yml": "resilience: { a: { timeout: { seconds: 9 } }, b: { timeout: { milliseconds: 1 } } }"
    })
    const [a, b] = await runsOf([at("two.yml"), "--scenario", "healthy", ...small])
    expect([a.results.baseline.successRate, b.results.baseline.successRate]).toEqual([1, 0])
  })
})

describe("flags", () => {
  const brownout = (file: string, ...more: Array<string>) =>
    runsOf([file, "--policy", "risk", "--scenario", "brownout", ...small, ...more]).then(([run]) => run.results)

  it("treat calls as idempotent, unless told not to", async () => {
    const { file } = files()
    expect((await brownout(file)).policy.peakRetries).toBeGreaterThan(0)
    expect((await brownout(file, "--not-idempotent")).policy.peakRetries).toBe(0)
  })

  it("give the same result for the same seed", async () => {
    const { file } = files()
    const first = await brownout(file, "--seed", "3")
    expect(await brownout(file, "--seed", "3")).toEqual(first)
    expect((await brownout(file, "--seed", "4")).policy.timeline).not.toEqual(first.policy.timeline)
  })

  it("compare with the same policy of another file, or with its only one", async () => {
    const { file, at } = files({ "same.yml": policies, "only.yml": "resilience.other: { timeout: 1ms }" })
    const same = await brownout(file, "--against", at("same.yml"))
    expect(same.against).toEqual(same.policy)
    expect((await brownout(file, "--against", at("only.yml"))).against.succeeded).toBe(0)
  })
})

describe("files", () => {
  it("may be Resilience4j's, whose exception lists then apply", async () => {
    const spring = (rule: string) =>
      `resilience4j.retry.instances.shop: { maxAttempts: 2, waitDuration: 10ms, ${rule} }`
    const retries = async (rule: string) => {
      const [run] = await runsOf([write({ "application.yml": spring(rule) }), "--scenario", "brownout", ...small])
      return run.results.policy.peakRetries
    }
    expect(await retries("retryExceptions: [org.springframework.web.client.HttpServerErrorException]")).toBeGreaterThan(
      0
    )
    expect(await retries("retryExceptions: [java.util.concurrent.TimeoutException]")).toBe(0)
  })

  it("are layered, under the environment, which leaves the baseline its timeout alone", async () => {
    const { file, at } = files({ "more.yml": "resilience.risk.timeout: 60ms" })
    const env = { RESILIENCE_RISK_BULKHEAD_MAX_CONCURRENT: "1" }
    const [{ results }] = await runsOf(
      [file, at("more.yml"), "--policy", "risk", "--scenario", "healthy", ...small],
      env
    )
    expect(results.policy.peakInFlight).toBe(1)
    expect(results.baseline).toMatchObject({ refused: 0, latencyOfAll: { p99: expect.closeTo(60.5, -0.3) } })
  })

  it("may leave to the code what has no default, with a warning", async () => {
    const file = write({
      "p.yml": "resilience.sms: { rateLimit: { limit: 1 }, circuitBreaker: { slowCall: { rate: 0.5 } } }"
    })
    const { out, err } = await simulate([file, "--scenario", "healthy", ...small])
    expect(err).toContain("rateLimit.per is missing, so that section is left out")
    expect(out).toMatch(/sms +100%/)
  })

  it("may hold scenarios, which are named after them", async () => {
    const { file, at } = files({
      "sale.yml": `duration: 10s
dependency: { workers: 4, latency: { mean: 20ms, p99: 80ms } }
load: [{ rate: 50, tenant: shop }, { rate: 10, tenant: batch, priority: low, from: 2s }]
faults: [{ from: 4s, until: 6s, failures: { rate: 1, status: 503 } }]
`
    })
    const [run] = await runsOf([file, "--policy", "mail", "--scenario", at("sale.yml")])
    expect(run.scenario).toBe("sale")
    expect(Object.keys(run.results.policy.tenants)).toEqual(["shop", "batch"])
    expect(run.results.policy.phases[2]).toMatchObject({ from: 4000, succeeded: 0 })
  })
})

describe("a request that cannot be met is refused before any work", () => {
  it.each([
    [["--policy", "rsik"], "has no policy named rsik. It has: risk, mail"],
    [["--policy", "constructor"], "has no policy named constructor"],
    [["--scenario", "outtage"], "is neither a file nor one of healthy, outage"],
    [["--scenario", "toString"], "is neither a file nor one of"],
    [["--scenario", "@bad.yml"], /bad\.yml: bad: invalid scenario\n {2}duration is "soon"/],
    [["--scenario", "@empty.yml"], "holds no scenario"],
    [["--scenario", "@list.json"], "the scenario is [1]"],
    [["--scenario", "@bad.yml", "--rps", "5"], "scale the built-in scenarios only"],
    [["--rps", "1000000"], "load is 90,000,000 calls; allowed: at most 20,000,000"],
    [["--latency", "fast"], 'dependency.latency.mean is "fast"'],
    [["--against", "@two.yml"], "two.yml has no policy named risk or mail. It has: a, b"],
    [["@many.yml"], "That is 1240 runs, and the limit is 1000"],
    [["--against", "@absent.yml"], "cannot be read"],
    [["--html", "@no/folder/report.html"], "cannot be written"],
    [["--html", "@policies.yml"], "would overwrite an input"],
    [["--html", "@link.html"], "would overwrite an input"],
    [["--html", "@."], "it is a folder"],
    [["--duration", "60"], "--duration 60 needs a unit, as in 60s"],
    [["--scenario", "herd", "--clients", "0"], /^herd: invalid scenario\n {2}clients is 0[^\n]*$/]
  ])("%j", async (args, expected) => {
    const { file, at } = files({
      "bad.yml": "duration: soon",
      "empty.yml": "",
      "many.yml": Array.from({ length: 60 }, (_, index) => `resilience.p${index}.timeout: 1s`).join("\n"),
      "list.json": "[1]",
      "two.yml": "resilience: { a: { timeout: 1s }, b: { timeout: 1s } }"
    })
    symlinkSync(file, at("link.html"))
    const { out, error } = await simulate([file, ...args.map((arg) => (arg.startsWith("@") ? at(arg.slice(1)) : arg))])
    expect(error).toMatch(expected)
    expect(out).toBe("")
    expect(readFileSync(file, "utf8")).toBe(policies)
  })
})

it.effect("progress on a terminal is one line, which is removed at the end", () =>
  Effect.gen(function* () {
    let written = ""
    const write = (text: unknown) => {
      written += text
      return true
    }
    yield* Effect.scoped(
      Effect.flatMap(makeProgress({ isTTY: true, write }), (show) =>
        Effect.forEach([0.01, 0.015, 0.5], (share) => show(share, "outage"))
      )
    )
    expect(written.split("\r\x1b[2K")).toEqual(["", "Simulating   1%  outage", "Simulating  50%  outage", ""])
  })
)

it("as a program, keeps progress out of its JSON, and exits with 1 for a refusal", { timeout: 120_000 }, () => {
  const command = ["--conditions=effect-resilience-source", "cli/main.ts", "simulate", files().file, "--scenario"]
  const run = (...args: Array<string>) => spawnSync(process.execPath, [...command, ...args], { encoding: "utf8" })
  const good = run("healthy", "--json", ...small)
  expect([good.status, JSON.parse(good.stdout).runs.length]).toEqual([0, 2])
  expect(good.stderr).toMatch(/Simulating +\d+% +risk: healthy/)
  expect(run("nothing")).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining("neither a file") })
})
