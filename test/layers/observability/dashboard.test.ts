import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { Policy } from "effect-resilience"
import { vi } from "vitest"
import { describeWith } from "../../support/programs.ts"
import { useBrowser } from "../charts/browser.ts"
import { serveAdmin } from "./adminServer.ts"
import { down, observed, quickBreaker, times } from "./support.ts"

vi.setConfig({ testTimeout: 120_000 })

const tick = TestClock.adjust("1 second")
const risk = Policy.make({ name: "risk", circuitBreaker: quickBreaker, bulkhead: {} })

// The service runs on the test's clock, and the page on the real one.
describeWith("chromium", "the dashboard in a browser", (chromium) => {
  const open = useBrowser(chromium)
  const visit = Effect.fnUntraced(function* (url: string) {
    const tab = yield* Effect.acquireRelease(Effect.promise(open), ({ page }) => Effect.promise(() => page.close()))
    yield* Effect.promise(() => tab.page.goto(url))
    const sees = (selector: string, expected: ReadonlyArray<unknown>) =>
      Effect.promise(() =>
        expect
          .poll(() => tab.page.locator(selector).filter({ visible: true }).allTextContents(), { timeout: 60_000 })
          .toEqual(expected)
      )
    return { ...tab, sees }
  })

  it.effect("shows a breaker open and close, and asks nothing of any other origin", () =>
    Effect.gen(function* () {
      const policy = yield* risk
      const { url } = yield* serveAdmin({ path: "/admin" })
      const { sees, errors, requests } = yield* visit(`${url}/admin`)
      yield* sees(".summary .badge", ["Idle"])

      yield* Effect.andThen(times(3, policy.protect(down)), tick)
      yield* sees(".summary.red .badge, .row.red .badge", ["Open", "Open"])
      yield* sees(".chart:has(canvas) figcaption", [
        "Calls by outcome",
        "Latency, with waits and retries",
        "Failure and slow rates",
        "Concurrency"
      ])

      yield* TestClock.adjust("10 seconds")
      yield* Effect.andThen(policy.protect(Effect.void), tick)
      yield* sees(".summary.green .badge", ["Healthy"])
      yield* sees(".events .badge", ["Closed", "Half-open", "Open"])
      expect(errors).toEqual([])
      expect(requests.filter((request) => !request.startsWith(url))).toEqual([])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("keeps names, keys and messages as text", () =>
    Effect.gen(function* () {
      const text = (what: string) => `</script><marquee id="x">${what} & #1</marquee>`
      const policy = yield* Policy.make({ name: text("name"), circuitBreaker: quickBreaker })
      const { url } = yield* serveAdmin({ title: text("title"), errorMessages: true })
      yield* Effect.andThen(times(3, policy.protectWith({ key: text("key") })(Effect.fail(text("error")))), tick)
      const { sees, errors } = yield* visit(url)
      yield* sees("h1, .row b, .summary h2", [text("title"), text("name"), text("name")])
      yield* sees(".events .whose, .events .said", [
        `${text("name")} ${text("key")}`,
        expect.stringContaining(text("error"))
      ])
      yield* sees("marquee", [])
      expect(errors).toEqual([])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("shows the sick one of 200 policies first, and finds any other", () =>
    Effect.gen(function* () {
      for (let i = 1; i < 200; i++) yield* Policy.make({ name: `service ${i}`, circuitBreaker: {} })
      const policy = yield* risk
      const { url } = yield* serveAdmin()
      yield* Effect.andThen(times(3, policy.protect(down)), tick)
      const { page, sees } = yield* visit(url)
      yield* sees("header .badge, .row:first-child b, .summary h2", ["1 of 200 needs attention", "risk", "risk"])
      yield* Effect.promise(() => page.fill("nav input", "service 173"))
      yield* sees(".row b", ["service 173"])
      yield* Effect.promise(() => page.click(".row:visible"))
      yield* sees(".summary h2", ["service 173"])
      expect(yield* Effect.promise(() => page.locator("canvas").count())).toBe(4)
    }).pipe(Effect.provide(observed()))
  )

  it.effect("says when it has lost its connection, and recovers", () =>
    Effect.gen(function* () {
      const { url, server } = yield* serveAdmin()
      const { sees } = yield* visit(url)
      yield* sees(".connection, .summary h2", [expect.stringMatching(/^Live/), "No policies yet"])
      server.close().closeAllConnections()
      yield* sees("[role=alert]", [expect.stringMatching(/^Connection lost\. What you see is from \d/)])
      server.listen(Number(new URL(url).port), "127.0.0.1")
      yield* sees("[role=alert], .connection", [expect.stringMatching(/^Live/)])
    }).pipe(Effect.provide(observed()))
  )
})
