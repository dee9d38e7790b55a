import { expect, it } from "@effect/vitest"
import { Clock, Effect, Layer } from "effect"
import { TestClock } from "effect/testing"
import { Balancer, Policy, WorkQueue } from "effect-resilience"
import type { BrowserContextOptions } from "playwright-core"
import { vi } from "vitest"
import { describeWith } from "../../support/programs.ts"
import { cutOff, printed, useBrowser } from "../charts/browser.ts"
import { openFirefox } from "../charts/firefox.ts"
import { serveAdmin } from "./adminServer.ts"
import { down, observed, quickBreaker, times } from "./support.ts"

vi.setConfig({ testTimeout: 120_000 })

const tick = TestClock.adjust("1 second")
const risk = Policy.make({ name: "risk", circuitBreaker: quickBreaker, bulkhead: {} })

const token = "correct-horse-battery"
const longName = "eu-west-1.recommendations.internal.example.com:8443/v2/suggestions"

/** Seven rows: an open breaker, a balancer with a bad target, a full queue, and four that are idle. */
const incident = Effect.gen(function* () {
  const policy = yield* risk
  for (const name of ["a", "b", "c", longName]) yield* Policy.make({ name })
  const targets = ["http://one.test", "http://two.test", `http://${longName}`]
  const inventory = yield* Balancer.make({ name: "inventory", idempotent: true, retry: {}, targets })
  const queue = yield* WorkQueue.make({ name: "exports", workers: 1, maxQueue: 0, drainTimeout: 0 })
  const admin = yield* serveAdmin({ token })
  yield* times(72, queue.submit(Effect.never))
  yield* times(3, policy.protect(Effect.fail({ status: 503 })))
  yield* times(
    9,
    inventory.call(() => Effect.void)
  )
  yield* tick
  return { ...admin, policy }
})

/** Runs in the page. The least contrast of any badge's text with all that lies behind it, as WCAG measures it. */
const leastContrast = () => {
  const paint = document
    .createElement("canvas")
    .getContext("2d", { willReadFrequently: true }) as CanvasRenderingContext2D
  const luminanceAfter = (colour: string) => {
    paint.fillStyle = colour
    paint.fillRect(0, 0, 1, 1)
    const linear = (value: number) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
    const [red = 0, green = 0, blue = 0] = Array.from(paint.getImageData(0, 0, 1, 1).data, (byte) => linear(byte / 255))
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05
  }
  const behind = (element: Element | null): number => {
    if (element?.parentElement) behind(element.parentElement)
    return element ? luminanceAfter(getComputedStyle(element).backgroundColor) : 0
  }
  const badge = document.querySelector('.row[aria-current="true"] .badge') as HTMLElement
  const ratios = ["green", "red", "amber", "blue", "purple", "teal", "grey"].map((tone) => {
    badge.className = `badge ${tone}`
    const ratio = behind(badge) / luminanceAfter(getComputedStyle(badge).color)
    return Math.max(ratio, 1 / ratio)
  })
  return Math.min(...ratios)
}

// The service runs on the test's clock, and the page on the real one.
describeWith("chromium", "the dashboard in a browser", (chromium) => {
  const open = useBrowser(chromium)
  const visit = Effect.fnUntraced(function* (url: string, options?: BrowserContextOptions) {
    const tab = yield* Effect.acquireRelease(
      Effect.promise(() => open(options)),
      ({ page }) => Effect.promise(() => page.close())
    )
    yield* Effect.promise(() => tab.page.goto(url))
    const { page } = tab
    const read = async (selector: string) => {
      // It makes the page ask now, and not in a second.
      await page.evaluate(() => dispatchEvent(new Event("hashchange")))
      return () => page.locator(selector).filter({ visible: true }).allTextContents()
    }
    const sees = (selector: string, expected: ReadonlyArray<unknown>) =>
      Effect.promise(async () => expect.poll(await read(selector), { timeout: 30_000 }).toEqual(expected))
    const press = (...keys: Array<string>) =>
      Effect.forEach(keys, (key) => Effect.promise(() => page.keyboard.press(key)))
    const type = (text: string) => Effect.promise(() => page.keyboard.type(text))
    const evaluate = <A>(run: () => A) => Effect.promise(() => page.evaluate(run))
    return { ...tab, sees, press, type, evaluate }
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
      const { page, sees } = yield* visit(url)
      yield* sees(".connection, .summary h2", [expect.stringMatching(/^Live/), "No policies yet"])
      server.close().closeAllConnections()
      yield* sees("[role=alert]", [expect.stringMatching(/^Connection lost\. What you see is from \d/)])
      yield* sees("header .badge", ["State unknown"])
      expect(yield* Effect.promise(() => page.title())).toBe("(Disconnected) Resilience")
      server.listen(Number(new URL(url).port), "127.0.0.1")
      yield* sees("[role=alert], .connection", [expect.stringMatching(/^Live/)])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("says what is wrong, since when, why and what comes next, and counts down", () =>
    Effect.gen(function* () {
      const { url } = yield* incident
      const { page, sees, evaluate } = yield* visit(url, { timezoneId: "UTC" })
      const story = (left: number) => [
        "The breaker refuses every call.",
        `00:00:00, for ${10 - left} s`,
        "It opened because too many calls failed (status 503).",
        `In ${left} s, at 00:00:10. It probes the dependency, and closes if the probes pass.`
      ]
      yield* sees(".what, .story dd", story(9))
      yield* sees(".row.amber .facts, .events .count:not(:empty)", ["71 jobs have been refused in all.", "× 71"])
      yield* TestClock.adjust("3 seconds")
      yield* sees(".what, .story dd", story(6))
      for (const colorScheme of ["light", "dark"] as const) {
        yield* Effect.promise(() => page.emulateMedia({ colorScheme }))
        expect(yield* evaluate(leastContrast)).toBeGreaterThan(4.5)
      }

      const { timesOf, pastMargin } = yield* Effect.promise(() => printed(page, 20))
      expect([...story(6), longName, "Calls by outcome", "× 71"].filter((phrase) => timesOf(phrase) === 0)).toEqual([])
      expect([timesOf("Force open"), pastMargin]).toEqual([0, []])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("is whole at 360 px, shows that the list goes on, and says when it has nothing by a name", () =>
    Effect.gen(function* () {
      const { url } = yield* incident
      const { page, sees, evaluate } = yield* visit(`${url}#show=nope`, { viewport: { width: 360, height: 740 } })
      yield* sees(".notice, .tally *", ['Nothing here is called "nope". This is risk.', "7 in all", "Show 3 more"])
      yield* Effect.promise(() => page.click("text=Show 3 more"))
      yield* Effect.promise(() => page.click(".row:has-text('inventory')"))
      yield* sees(".detail tbody th", ["http://one.test", "http://two.test", expect.stringContaining("eu-west-1")])
      expect(yield* evaluate(cutOff)).toEqual([])
      expect(yield* evaluate(() => document.querySelector(".said")?.clientWidth)).toBeGreaterThan(300)
      yield* Effect.promise(() => page.fill("nav input", "zzz"))
      yield* sees(".row, .tally *", ['Nothing matches "zzz".'])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("keeps the focus as rows reorder, and a selection as events arrive", () =>
    Effect.gen(function* () {
      yield* Policy.make({ name: "first" })
      const policy = yield* risk
      const { url } = yield* serveAdmin()
      const { page, sees, press, evaluate } = yield* visit(url)
      yield* sees(".row b", ["first", "risk"])
      yield* press("Tab", "Tab", "Tab")
      yield* Effect.andThen(times(3, policy.protect(down)), tick)
      yield* sees(".row:first-child:focus b, .controls", ["risk", expect.stringContaining("give Admin.layer a token")])
      yield* press("Tab", "Tab", "Home")
      yield* sees("figure:focus-within li", ["Succeeded 0/s", "Failed 3/s", "Refused 0/s"])

      yield* evaluate(() => getSelection()?.selectAllChildren(document.querySelector(".said") as Node))
      yield* times(1, policy.protect(down))
      yield* sees(".events .badge", ["Refused", "Open"])
      expect(yield* evaluate(() => String(getSelection()))).toContain("Breaker opened for 10 s")
      yield* Effect.promise(() => page.getByLabel("Changes of state only").press("Space"))
      yield* sees(".events .badge", ["Open"])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("forces a breaker by keyboard, with the token and a confirmation, and tells of its loss at a restart", () =>
    Effect.gen(function* () {
      const { url, server } = yield* serveAdmin({ token })
      const policy = yield* risk
      yield* tick
      const { sees, press, type, evaluate } = yield* visit(url)
      yield* sees(".summary .badge", ["Idle"])
      yield* press("Tab", "Tab", "Tab", "Enter")
      yield* sees("dialog h2", ["Force open: the breaker of risk?"])
      yield* Effect.all([type(token), press("Escape", "Enter"), type("not-the-right-token"), press("Enter")])
      yield* sees("dialog .problem", ["That is not the admin token."])
      expect(yield* policy.circuitBreaker.state).toBe("Closed")
      yield* Effect.all([press("Control+a"), type(token), press("Enter")])
      yield* sees(".summary .badge, dialog", ["Forced open"])
      expect(yield* evaluate(() => document.querySelector<HTMLInputElement>("[type=password]")?.value)).toBe("")

      server.close().closeAllConnections()
      const nextProcess = Effect.gen(function* () {
        yield* risk
        yield* serveAdmin({ token }, Number(new URL(url).port))
        const notice = /^The process restarted at .*history is gone\. No longer forced: risk\.$/
        yield* sees(".notice span, .summary .badge", [expect.stringMatching(notice), "Idle"])
      })
      const clock = Layer.succeed(Clock.Clock, yield* Clock.Clock)
      yield* Effect.promise(() =>
        Effect.runPromise(Effect.provide(Effect.scoped(nextProcess), Layer.provideMerge(observed(), clock)))
      )
    }).pipe(Effect.provide(observed()))
  )
})

describeWith("firefox-esr", "the dashboard in Firefox", (firefox) => {
  it.effect("is whole at 360 px, plots, and forces a breaker", () =>
    Effect.gen(function* () {
      const { url } = yield* incident
      yield* Effect.promise(async () => {
        const tab = await openFirefox(firefox)
        // biome-ignore lint/performance/useDomNodeTextContent: only what is visible counts
        const text = () => expect.poll(() => tab.evaluate(() => document.body.innerText), { timeout: 30_000 })
        await tab.goto(url, 360)
        await text().toMatch(/2 of 7 need attention.*too many calls failed \(status 503\).*In 9 s.*Failed 3\/s/s)
        expect(await tab.evaluate(cutOff)).toEqual([])
        await tab.evaluate(() => document.querySelector<HTMLElement>(".controls button")?.focus())
        await tab.type(`\uE007${token}\uE007`)
        await text().toContain("Someone forced it open.")
      })
    }).pipe(Effect.provide(observed()))
  )
})
