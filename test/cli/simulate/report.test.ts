import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import type { Page } from "playwright-core"
import { afterAll, beforeAll, expect, it, vi } from "vitest"
import { cutOff, printed, useBrowser } from "../../layers/charts/browser.ts"
import { describeWith } from "../../support/programs.ts"
import { simulate } from "./run.ts"

vi.setConfig({ testTimeout: 120_000, hookTimeout: 120_000 })

const markup = '</script><img src=x onerror=alert(1)>"'

const inputs = {
  "policies.yml": `resilience.risk: { timeout: 1s, circuitBreaker: {}, bulkhead: { maxConcurrent: 30 } }
---
spring.config.activate.on-profile: prod
resilience.risk.timeout: 800ms`,
  "old.yml": "resilience.risk: { timeout: 20ms, circuitBreaker: {}, bulkhead: { maxConcurrent: 30 } }",
  "own.json": JSON.stringify({
    name: markup,
    description: markup,
    duration: "20s",
    clients: 4,
    dependency: { latency: "1ms" },
    load: { rate: 200, tenant: "long".repeat(20) },
    faults: [{ from: "5s", until: "10s", down: true }]
  })
}

const shown = (page: Page, selector: string) => page.locator(selector).filter({ visible: true }).allInnerTexts()
const seen = async (page: Page) => (await page.locator("body").innerText()).replace(/\s+/g, " ")
const poll = <A>(read: () => Promise<A>) => expect.poll(read, { timeout: 30_000 })

describeWith("chromium", "the HTML report", (chromium) => {
  const open = useBrowser(chromium)
  let folder: string
  let url: string

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "report-"))
    const at = (name: string) => join(folder, name)
    for (const [name, text] of Object.entries(inputs)) writeFileSync(at(name), text)
    const scenarios = ["--scenario", "outage", "--scenario", at("own.json"), "--rps", "20"]
    const args = [
      at("policies.yml"),
      "--against",
      at("old.yml"),
      "--profile",
      "prod",
      ...scenarios,
      "--html",
      at("report.html")
    ]
    expect((await simulate(args, { RESILIENCE_RISK_BULKHEAD_MAX_CONCURRENT: "25" })).error).toBeUndefined()
    url = pathToFileURL(at("report.html")).href
  })
  afterAll(() => rmSync(folder, { recursive: true }))

  it("tells a reader what was compared, under what traffic, and which did better", async () => {
    const { page, errors, requests } = await open()
    await page.goto(url)
    const text = await seen(page)
    expect(text).toMatch(/Policies \S+policies.yml Against \S+old.yml Profiles prod Traffic outage: 20 calls a second/)
    expect(text).toContain("the environment overrides bulkhead")
    expect(text).toContain("timeout differs 800 ms 20 ms 800 ms")
    expect(text).toContain(
      "Against risk in old.yml, risk did better in 1 of 2 scenarios, worse in 0, and was level in 1."
    )
    expect(text).toContain("risk did better than risk in old.yml, with more successes")
    expect(text).toContain(`${markup} ${markup}`)
    await page.getByRole("link", { name: "outage" }).click()
    expect(await shown(page, "tr.run th")).toEqual(["risk", "risk in old.yml", "timeout only better"])
    expect([errors, requests]).toEqual([[], [url]])
  })

  it("is worked by keyboard, and has a link and a history entry for each scenario", async () => {
    const { page } = await open()
    await page.goto(url)
    const press = async (...keys: Array<string>) => {
      for (const key of keys) await page.keyboard.press(key)
    }
    const focused = () => page.evaluate(() => document.activeElement?.ariaLabel)
    await press("Tab", "Enter")
    await poll(() => shown(page, "figcaption")).toContain("How calls ended: risk")
    expect([page.url(), await focused()]).toEqual([`${url}#risk--outage`, "risk: outage"])

    await press("Tab", "Tab", "Tab", "Tab", "Home", "PageUp", "PageUp", "PageUp")
    const plot = page.locator("figure:focus-within")
    await poll(() => plot.innerText()).toMatch(/30 s to 32 s\s+Succeeded 0\/s\s+Refused \d+.*Trouble\s+Breaker open/s)

    await page.goBack()
    await poll(() => shown(page, "h2")).toEqual(["Policy risk", "How to read it"])
    await poll(focused).toBe("Overview")
    await page.goto("about:blank")
    await page.goto(`${url}#risk--outage`)
    await poll(() => shown(page, "figcaption")).toContain("How calls ended: risk")
  })

  it("shades one client's breaker, and for several, adds up their limits and their breakers", async () => {
    const { page } = await open()
    await page.goto(`${url}#risk--outage`)
    // The plot has nothing at this height but the shading. The breaker is open midway, and closed at the end.
    const isRedAt = (share: number) =>
      page
        .locator("canvas")
        .first()
        .evaluate((canvas: HTMLCanvasElement, share) => {
          const [red = 0, green = 0] =
            canvas.getContext("2d")?.getImageData(canvas.width * share, canvas.height * 0.14, 1, 1).data ?? []
          return red > 2 * green
        }, share)
    await poll(() => isRedAt(0.45)).toBe(true)
    expect(await isRedAt(0.97)).toBe(false)

    await page.getByRole("link", { name: markup }).click()
    const readingOf = async (name: string) => {
      const plot = page.getByRole("slider", { name })
      await plot.press("Home")
      for (let tenth = 0; tenth < 4; tenth++) await plot.press("PageUp")
      return plot.getAttribute("aria-valuetext")
    }
    expect(await readingOf("Attempts in flight")).toContain("limit of risk in old.yml 100, limit of risk 100")
    expect(await shown(page, ".distant")).toEqual([
      expect.stringContaining("limit of"),
      expect.stringContaining("limit of")
    ])
    expect(await readingOf("Breakers not closed")).toContain("timeout only 0, risk in old.yml 4, risk 4")
    expect(new Set(await shown(page, ".shading"))).toEqual(new Set(["Trouble"]))
  })

  it.each([360, 920, 1280])("is whole at %i px, where every figure has its heading", async (width) => {
    const { page } = await open({ viewport: { width, height: 740 } })
    await page.goto(url)
    expect(await page.evaluate(cutOff)).toEqual([])
    for (const name of ["outage", markup]) {
      await page.getByRole("link", { name }).click()
      await poll(async () => (await shown(page, "figure")).length).toBeGreaterThan(5)
      expect(await page.evaluate(cutOff)).toEqual([])
    }
    const inCell = await page
      .locator(":target .run td")
      .last()
      .evaluate((cell) => getComputedStyle(cell, "::before").content)
    expect(width === 360 ? inCell : (await shown(page, "thead th")).at(-1)).toContain("recover")
  })

  it("has its tables and links with scripts off", async () => {
    const { page } = await open({ javaScriptEnabled: false })
    await page.goto(url)
    expect(await seen(page)).toContain("timeout differs 800 ms")
    await page.getByRole("link", { name: "outage" }).click()
    expect(await seen(page)).toMatch(/15-45 s, trouble \d+ 0% .*The plots over time need scripts/)
  })

  it("prints every scenario's columns and plots, within the margins", async () => {
    const { page } = await open({ colorScheme: "dark" })
    await page.goto(url)
    const { timesOf, pastMargin } = await printed(page, 33)
    expect(timesOf("calls success goodput refused p50 p99 p99 all load in flight retries detect recover")).toBe(2)
    expect([timesOf("How calls ended"), timesOf("Most attempts in flight,"), timesOf("Policy risk")]).toEqual([6, 2, 1])
    expect(pastMargin).toEqual([])

    await page.getByRole("link", { name: "outage" }).click()
    await poll(() =>
      page
        .locator(":target canvas")
        .first()
        .evaluate((canvas) => canvas.clientWidth)
    ).toBeGreaterThan(500)
  })
})
