import { expect, it } from "vitest"
import { bundle } from "../../scripts/bundle.ts"
import { useBrowser } from "../layers/charts/browser.ts"
import { describeWith } from "../support/programs.ts"

// Every export is kept, so that every module is loaded. No outcome depends on how fast the machine is.
const program = `
import { Effect } from "effect"
import * as Root from "effect-resilience"
import * as Schedules from "effect-resilience/schedules"

globalThis.entries = [Root, Schedules]

const outcome = (call) => Effect.catch(call, (error) => Effect.succeed(error._tag))

globalThis.outcomes = Effect.gen(function* () {
  const policy = yield* Root.Policy.make({
    name: "page",
    idempotent: true,
    timeout: "1 minute",
    retry: { maxAttempts: 2, schedule: Schedules.Backoff.exponential({ initial: 1 }) },
    circuitBreaker: { window: { consecutive: 1 }, openFor: "1 hour" },
    bulkhead: {},
    rateLimit: { limit: 100, per: "1 second" }
  })
  const timeout = yield* Root.Timeout.make({ timeout: 5 })
  let attempts = 0
  const flaky = Effect.suspend(() => (++attempts === 1 ? Effect.fail({ _tag: "Down" }) : Effect.succeed("retried")))
  const calls = [
    policy.protect(flaky),
    timeout.protect(Effect.never),
    policy.protect(Effect.fail({ _tag: "Down" })),
    policy.protect(Effect.void)
  ]
  return yield* Effect.forEach(calls, outcome)
}).pipe(Effect.scoped, Effect.runPromise)
`

describeWith("chromium", "the root entry in a browser", (chromium) => {
  const open = useBrowser(chromium)

  it("retries, times out and opens a breaker", { timeout: 120_000 }, async () => {
    const { page, errors } = await open()
    const url = `data:text/javascript,${encodeURIComponent((await bundle(program)).code)}`
    await page.evaluate(`import(${JSON.stringify(url)}).then(() => {})`)
    expect(errors).toEqual([])
    expect(await page.evaluate("outcomes")).toEqual(["retried", "TimedOut", "Down", "CircuitOpen"])
  })
})
