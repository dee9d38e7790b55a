import { dirname, join } from "node:path"
import { expect, it } from "vitest"
import { write } from "../../layers/config/files.ts"
import { simulate } from "./run.ts"

const minutes = "time,count\n2024-03-14 09:00,60\n2024-03-14 09:01,600\n2024-03-14 09:02,0\n2024-03-14 09:03,120"
const requests = "time_s,latency_ms,tenant,key,cost\n0.5,100,a,x,6\n0.6,900,b,y,1\n0.7,300,a,x,6\n9.5,100,a,x,6"

const replay = async (trace: string, ...args: Array<string>) => {
  const file = write({
    "policies.yml": "resilience.api: { timeout: 800ms, rateLimit: { limit: 10, per: 100ms, maxWait: 0 } }",
    "costly.yml": "resilience.api: { rateLimit: { limit: 10, per: 1s, maxWait: 0 } }",
    "breaker.yml": "resilience.api: { circuitBreaker: {} }",
    "own.yml":
      "duration: 1h\ndependency: { latency: 5ms }\nload: { rate: 9, patience: 1s }\nfaults: [{ from: 1m, until: 2m, hangs: 1 }]",
    "trace.csv": trace
  })
  const inFolder = (arg: string) => (arg.startsWith("@") ? join(dirname(file), arg.slice(1)) : arg)
  const { out, err, error } = await simulate([file, "--traffic", "@trace.csv", "--json", ...args].map(inFolder))
  const json = out === "" ? undefined : JSON.parse(out)
  return { ...json, ...json?.runs[0].results, err, error }
}

const callsIn = (timeline: Array<{ from: number; calls: number }>, minute: number) =>
  timeline.filter(({ from }) => Math.floor(from / 60_000) === minute).map(({ calls }) => calls)
const sum = (counts: Array<number>) => counts.reduce((total, count) => total + count, 0)

it("replays each interval's count, spread over it, for as long as the trace lasts", async () => {
  const { runs, policy, baseline, traffic } = await replay(minutes)
  expect([runs.length, policy.until, policy.calls, baseline.calls]).toEqual([1, 240_000, 780, 780])
  expect([0, 1, 2, 3].map((minute) => sum(callsIn(policy.timeline, minute)))).toEqual([60, 600, 0, 120])
  expect(Math.min(...callsIn(policy.timeline, 1))).toBeGreaterThan(25)
  expect(traffic).toContain("780 requests in 240 s from 2024-03-14 09:00:00 (CSV, a count for each 60 s")
})

it.each([
  [["--from", "1m", "--duration", "30s"], 30_000, 300],
  [["--from", "2024-03-14T09:01:30"], 150_000, 420],
  [["--scale", "0.5"], 240_000, 390],
  [["--from", "3m", "--rps", "10"], 60_000, 600]
])("takes a window and a scale: %j", async (args, until, calls) => {
  expect((await replay(minutes, ...args)).policy).toMatchObject({ until, calls })
})

it("gives each call its recorded latency, tenant, key and cost", async () => {
  const { policy, baseline } = await replay(requests, "@costly.yml")
  expect(baseline).toMatchObject({ until: 10_000, succeeded: 3, timedOut: 1, latency: { p50: 100, max: 300 } })
  // The second call of key x finds 4 of its 10 left. Key y has its own.
  expect(policy.tenants).toMatchObject({ a: { succeeded: 2, refused: 1 }, b: { timedOut: 1 } })
})

it("has workers for the trace's busiest moment", async () => {
  const { baseline } = await replay(`time_s,latency_ms\n${"0.5,500\n".repeat(100)}600.5,500`)
  expect(baseline.successRate).toBe(1)
})

it("meets a built-in scenario's trouble, and a file's", async () => {
  const outage = (await replay(minutes, "--scenario", "outage")).baseline
  expect(outage).toMatchObject({ calls: 780, trouble: { from: 40_000, until: 120_000 } })
  expect(outage.phases[1].succeeded).toBe(0)
  const own = (await replay(minutes, "--scenario", "@own.yml")).baseline
  expect(own).toMatchObject({ until: 240_000, succeeded: 180, timedOut: 600 })
  const { tenants, sources, calls } = (await replay(minutes, "--scenario", "noisy-tenant", "--workers", "1")).baseline
  expect([calls - tenants.noisy.calls, sources.trace.calls]).toEqual([780, 780])
})

it("says how much of the time to detect was a pause in the traffic", async () => {
  const trace = "time,count\n09:00,60\n09:01,0\n09:02,600\n09:03,60\n09:04,60\n09:05,60"
  const { runs } = await replay(trace, "@breaker.yml", "--scenario", "outage")
  expect(runs[0].notes).toEqual([expect.stringMatching(/to detect the trouble, at least 60 s passed with no call/)])
})

it("warns of a run that outlasts the trace", async () => {
  expect((await replay(minutes, "--duration", "5m")).err).toContain("so part of the run has no traffic")
})

it.each([
  [["--from", "1h"], "no request was recorded in the time to replay"],
  [["--from", "60"], "--from 60 must be a time with its unit"],
  [["--scale", "0"], "--scale must be above 0"],
  [["--scale", "2", "--rps", "3"], "not both"],
  [["--scale", "1e8"], "allowed: at most 20,000,000"],
  [["--latency", "2s"], "--column latency=none"],
  [["--html", "@trace.csv"], "would overwrite an input"]
])("refuses %j", async (args, message) => {
  expect((await replay(requests, ...args)).error).toContain(message)
})
