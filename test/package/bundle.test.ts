import { expect, it, vi } from "vitest"
import { bundle, patternsIn, programs } from "../../scripts/bundle.ts"

vi.setConfig({ testTimeout: 120_000 })

it.for([
  ["Deadline", []],
  ["Timeout", []],
  ["Retry", ["budget", "retry"]],
  ["CircuitBreaker", ["circuitBreaker"]],
  ["Bulkhead", ["bulkhead"]],
  ["RateLimiter", ["rateLimit"]]
] as const)("bundles no other pattern with %s", async ([name, patterns]) => {
  expect(patternsIn((await bundle(programs.uses[name])).modules)).toEqual(patterns)
})

// Using `Schema` as a value, as by destructuring it, keeps all of it, which adds some 200 kB.
it("bundles a whole policy, with its share of Effect, in under 300 kB", async () => {
  expect((await bundle(programs.uses.Policy)).code.length).toBeLessThan(300_000)
})
