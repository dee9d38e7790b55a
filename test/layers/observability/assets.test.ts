import { spawnSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { PrometheusMetrics } from "effect/observability"
import { Balancer, Policy } from "effect-resilience"
import { Extension } from "effect-resilience/extend"
import { describeWith } from "../../support/programs.ts"
import { observed } from "./support.ts"

const pathOf = (path: string) => fileURLToPath(new URL(path, import.meta.url))
const read = (path: string) => readFileSync(pathOf(`../../../${path}`), "utf8")
const matches = (text: string, pattern: RegExp) => [
  ...new Set(Array.from(text.matchAll(pattern), ([, found]) => found))
]

const rules = read("assets/prometheus/alerts.yml")
const cases = pathOf("fixtures/alerts.test.yml")

/** The text of a scrape that has every metric. */
const everything = Effect.gen(function* () {
  const patterns = { retry: {}, hedge: {}, throttle: {}, circuitBreaker: {}, bulkhead: {} }
  yield* Policy.make({
    name: 'a "name"\nwith \\ in it',
    idempotent: true,
    rateLimit: { limit: 1, per: 1 },
    ...patterns
  })
  yield* Policy.make({ ...Policy.batch, name: "paced", idempotent: true })
  const balancer = yield* Balancer.make({ name: "replicas", idempotent: true, targets: ["a"] })
  const shared = balancer.callWith({ coalesce: "one" })(() => Effect.yieldNow)
  yield* Effect.all([shared, shared], { concurrency: 2 })
  // A series that appears only with use is listed from the next collection on.
  yield* PrometheusMetrics.format()
  const ones = new Proxy({}, { get: () => 1 })
  for (const kind of ["WorkQueue", "Outbox", "Redis", "Configuration"]) {
    const member = { kind, name: kind, read: () => ones }
    yield* (yield* Extension.registry).join(member)
  }
  return yield* PrometheusMetrics.format()
}).pipe(Effect.provide(observed()))

describe("the shipped files", () => {
  it.effect("name only metrics that exist, and the manual names them all", () =>
    Effect.gen(function* () {
      const text = yield* everything
      const used = [rules, read("assets/prometheus/runbook.md"), read("assets/grafana/dashboard.json")].join()
      expect(matches(text, /^(\w+)\{/gm)).toEqual(expect.arrayContaining(matches(used, /\b(resilience_\w{4,})/g)))
      const documented = matches(read("docs/metrics.md"), /`(\w+)`/g)
      expect(matches(text, /^# TYPE resilience_(\w+)/gm).filter((name) => !documented.includes(name))).toEqual([])
    })
  )

  it("give every alert a runbook entry, a case that fires and a case that does not", () => {
    const alerts = matches(rules, /- alert: (\w+)/g)
    expect(matches(read("assets/prometheus/runbook.md"), /^## (\w+)/gm)).toEqual(alerts)
    const tests = readFileSync(cases, "utf8")
    expect(matches(tests, /\{ alertname: (\w+), .* exp_alerts: \[\] \}/g)).toEqual(alerts)
    expect(matches(tests, /- alertname: (\w+)\n.*\n +exp_alerts:\n/g)).toEqual(alerts)
  })
})

describeWith("promtool", "promtool", (promtool) => {
  const run = (args: Array<string>, input = "") => {
    const { status, stdout, stderr } = spawnSync(promtool, args, { input, encoding: "utf8" })
    expect(status, stdout + stderr).toBe(0)
  }

  it.effect("finds nothing wrong with any metric", () =>
    Effect.map(everything, (text) => run(["check", "metrics"], text))
  )

  it("sees each alert fire and stay quiet", () => run(["test", "rules", cases]), 120_000)
})
