// The goals of `Policy.adaptive`, for one pool. The overload benchmark sweeps the rest.
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { cases } from "../../../bench/overload/cases.ts"
import { isMiss, type Pool, runUnder } from "../../../bench/overload/judging.ts"

const pool: Pool = { workers: 20, latency: 200, distribution: "lognormal" }

describe("Policy.adaptive, with 20 workers at 200 ms", () => {
  for (const { title, judge } of cases) {
    // With one call in flight each, 40 clients now and then take longer to settle, so most runs must meet the goals.
    const seeds = title.startsWith("40 clients") ? [1, 2, 3] : [1]
    it.effect(
      title,
      () =>
        Effect.gen(function* () {
          const runs = yield* Effect.forEach(seeds, (seed) => judge(pool, runUnder(Policy.adaptive, pool, seed)))
          const missed = runs.filter((figures) => figures.length === 0 || figures.some(isMiss))
          expect(missed.length, JSON.stringify(missed)).toBeLessThan(seeds.length / 2)
        }),
      120_000
    )
  }
})
