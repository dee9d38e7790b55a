// What a pattern declares is all that the metrics and the dashboard know of it.
import { describe, expect, it } from "@effect/vitest"
import { Data, Effect } from "effect"
import { TestClock } from "effect/testing"
import { Balancer, Policy } from "effect-resilience"
import { Pattern } from "effect-resilience/extend"
import type { View } from "../../../layers/observability/dashboard/view.ts"
import { serveAdmin } from "./adminServer.ts"
import { observed, scrape, times } from "./support.ts"

class OverQuota extends Data.TaggedError("OverQuota") {}

/** Admits two calls for each key of `used`, which the test owns. */
const quota = (used: Record<string, number>) =>
  Pattern.guard({
    name: "dailyQuota",
    make: (self) => ({
      enter: ({ key = "" }) => {
        if (used[key] === 2) return Pattern.refuse(new OverQuota())
        used[key] = (used[key] ?? 0) + 1
        if (used[key] === 2) self.policy.emit({ _tag: "QuotaSpent", policy: self.policy.name, key, calls: 2 })
        return undefined
      },
      snapshot: () => used
    }),
    metrics: [
      { type: "counter", name: "quota_used_total", help: "Calls.", by: "account", read: (counts) => counts },
      { type: "gauge", name: "quota_accounts", help: "Accounts.", read: (counts) => Object.keys(counts).length },
      { type: "gauge", name: "quota_broken", help: "Throws.", read: () => JSON.parse("{") }
    ]
  })()

const seriesOf = (text: string, metric: string) =>
  text.split("\n").filter((line) => line.startsWith(`resilience_${metric}`))

describe("a user's own pattern", () => {
  it.effect("shows in the metrics, the state, the health and the dashboard", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "mail", patterns: [quota({})] })
      const { request } = yield* serveAdmin()
      yield* times(5, policy.protectWith({ key: "acme" })(Effect.void))
      yield* TestClock.adjust("1 second")
      const { text } = yield* request("/metrics")
      expect(seriesOf(text, "quota")).toEqual([
        'resilience_quota_accounts{name="mail"} 1',
        'resilience_quota_used_total{name="mail",account="acme"} 2'
      ])
      expect(text).toContain('resilience_refusals_total{name="mail",type="policy",reason="over_quota"} 3')
      expect((yield* request("/resilience")).json.policies[0].dailyQuota).toEqual({ acme: 2 })
      const { detail, events } = (yield* request("/resilience/view")).json as View
      expect(detail?.health).toMatchObject({ label: "Refusing", why: "They are refused with OverQuota." })
      expect(detail?.charts).toContainEqual(
        expect.objectContaining({ title: "Daily quota: quota used", values: [[2]] })
      )
      expect(detail?.patterns).toMatchObject([{ tables: [{ by: "Account", rows: [{ of: "acme", values: [2] }] }] }])
      expect(events).toMatchObject([{ text: "Refused a call (OverQuota)", count: 3 }, { text: "Quota spent, calls 2" }])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("has at most 100 series for a label, with no credentials, and leaves none behind", () =>
    Effect.gen(function* () {
      const used: Record<string, number> = {}
      yield* Policy.make({ name: "mail", patterns: [quota(used)] })
      const { request } = yield* serveAdmin()
      for (const round of [1, 2, 3]) {
        for (const key of Object.keys(used)) delete used[key]
        for (let i = 0; i < 500; i++) used[`https://ann:hunter2@host-${round}-${i}/"?key=hunter2`] = 1
        const { text } = yield* request("/metrics")
        expect(seriesOf(text, "quota_used").map((line) => line.includes(`host-${round}-`))).toEqual(
          Array(100).fill(true)
        )
        expect(text).not.toContain("hunter2")
      }
      for (const key of Object.keys(used)) delete used[key]
      expect(seriesOf((yield* request("/metrics")).text, "quota_used")).toEqual([])
    }).pipe(Effect.provide(observed()))
  )
})

describe("built-in patterns that only declare themselves", () => {
  it.effect("count coalesced calls, each of which is still a call", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "users", idempotent: true })
      yield* Effect.replicateEffect(policy.protectWith({ coalesce: 7 })(Effect.yieldNow), 4, { concurrency: 4 })
      expect(yield* Effect.andThen(scrape, scrape)).toMatchObject({
        'resilience_coalesced_calls_total{name="users"}': 3,
        'resilience_calls_total{name="users",type="policy",kind="successful"}': 4
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("show a balancer's targets, bounded and without credentials", () =>
    Effect.gen(function* () {
      const targets = Array.from({ length: 1000 }, (_, i) => `https://ann:hunter2@replica-${i}.test/?token=hunter2`)
      const balancer = yield* Balancer.make({ name: "stock", targets })
      const { request } = yield* serveAdmin()
      yield* Effect.andThen(
        times(
          50,
          balancer.call(() => Effect.void)
        ),
        TestClock.adjust("1 second")
      )
      const [metrics, view, state] = yield* Effect.forEach(["/metrics", "/resilience/view", "/resilience"], (path) =>
        request(path)
      )
      expect(seriesOf(metrics?.text ?? "", "balancer_attempts_total")).toHaveLength(100)
      expect(view?.json.detail.patterns[0].tables[0]).toMatchObject({ by: "Target", rows: { length: 100 } })
      expect([metrics?.text, view?.text, state?.text].join()).not.toContain("hunter2")
    }).pipe(Effect.provide(observed()))
  )
})
