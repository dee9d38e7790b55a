import { spawnSync } from "node:child_process"
import { dirname, join } from "node:path"
import { expect, it } from "vitest"
import { write } from "../../layers/config/files.ts"
import { simulate } from "./run.ts"

const policies = "resilience.risk: { timeout: 800ms, retry: { maxAttempts: 3 }, circuitBreaker: {} }"

const run = async (args: string, scenario = "") => {
  const file = write({ "policies.yml": policies, "own.yml": scenario })
  const result = await simulate([
    file,
    ...args.split(" ").map((arg) => (arg === "own" ? join(dirname(file), "own.yml") : arg))
  ])
  return { ...result, prose: result.out.replace(/\s+/g, " ") }
}

it("says that calls failed before the trouble, and why, in place of times to detect and recover", async () => {
  const { out, prose } = await run("--scenario outage --rps 5 --latency 2s")
  expect(out).toMatch(/\n {2}risk .* - +-\n/)
  expect(prose).toMatch(/risk: calls failed before the trouble \(of \d+: \d+ timed out, \d+ refused\)/)
  expect(prose).toContain("takes 2 s on average, and with any queueing that is too long for its limit of 800 ms")
})

it("gives counts for thin traffic, and says how rough its times are", async () => {
  const { prose } = await run("--scenario outage --rps 0.5")
  expect(prose).toMatch(/for a while\. \(\d\d calls\)/)
  expect(prose).toMatch(/Only \d+ calls met the trouble, about one every/)
})

it("does not prefer the run with fewer successes when they are too few to judge by", async () => {
  expect((await run("--scenario slowdown --rps 0.2")).prose).toMatch(
    /risk and timeout only are too close to call: \d+ and \d+ of 24 calls succeeded\. But timeout only had less load/
  )
})

it("says which did better and at what price, or that they are level", async () => {
  expect((await run("--scenario healthy --rps 20")).prose).toContain("risk and timeout only are level")
  const flaky =
    "duration: 20s\ndependency: { latency: 5ms, failures: { rate: 0.08, status: 503 } }\nload: { rate: 100 }"
  expect((await run("--scenario own", flaky)).prose).toMatch(
    /risk did better than timeout only, with more successes \(\S+ against 9\d\.\d%\)\. But timeout only had .*less load/
  )
})

it.each([
  ["--latency 2", "", "--latency 2 needs a unit"],
  ["--p99 200", "", "--p99 200 needs a unit"],
  [
    "--scenario own",
    "duration: 60\ndependency: { latency: 5ms }\nload: { rate: 1, from: 0 }",
    /duration is "60"; allowed: a duration with its unit, such as 60s or 60ms$/
  ],
  [
    "--scenario own",
    "duration: 9s\ndependency: { latency: 2 }\nload: { rate: 1 }",
    /latency is "2"; allowed: .*its unit/
  ],
  ["--scale 2", "", "Give one with --traffic"]
])("refuses %s %j", async (args, scenario, message) => {
  expect((await run(args, scenario)).error).toMatch(message)
})

it("gives two scenarios of one name each its own results", async () => {
  const named = (calls: number) => `name: sale\nduration: 1s\ndependency: { latency: 5ms }\nload: { burst: ${calls} }`
  const { runs } = JSON.parse((await run("--scenario own --json", `${named(3)}\n---\n${named(7)}`)).out)
  expect(runs).toMatchObject([
    { scenario: "sale", results: { policy: { calls: 3 } } },
    { scenario: "sale (2)", results: { policy: { calls: 7 } } }
  ])
})

it("has a row for a lone tenant, and does not call a harmless newcomer trouble", async () => {
  const load = "load: [{ rate: 20 }, { rate: 5, tenant: new, from: 5s }]"
  const { out } = await run("--scenario own", `duration: 10s\ndependency: { latency: 5ms, workers: 9 }\n${load}`)
  expect(out).toMatch(/\n {4}5-10 s +100%.*\n {4}tenant new +100%/)
})

it("refuses at once a burst that the heap could not hold", { timeout: 60_000 }, () => {
  const file = write({
    "policies.yml": policies,
    "own.yml": "duration: 1s\ndependency: { latency: 1s }\nload: { burst: 150000 }"
  })
  const node = ["--max-old-space-size=512", "--conditions=effect-resilience-source", "cli/main.ts"]
  const args = ["simulate", file, "--scenario", join(dirname(file), "own.yml")]
  expect(spawnSync(process.execPath, [...node, ...args], { encoding: "utf8" })).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/burst is 150000; allowed: at most [\d,]+: more need a larger heap/)
  })
})
