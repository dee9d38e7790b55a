import { dirname, join } from "node:path"
import { pathToFileURL } from "node:url"
import { expect, it } from "vitest"
import { useBrowser } from "../../layers/charts/browser.ts"
import { write } from "../../layers/config/files.ts"
import { describeWith } from "../../support/programs.ts"
import { simulate } from "./run.ts"

const markup = "</script><img src=x onerror=alert(1)>"

describeWith("chromium", "the HTML report", (chromium) => {
  const open = useBrowser(chromium)

  it("stands alone, plots each scenario with the breaker's states shaded, and keeps text as text", {
    timeout: 120_000
  }, async () => {
    const file = write({
      "policies.yml": "resilience: { risk: { circuitBreaker: {} }, mail: { timeout: 1s } }",
      "own.json": JSON.stringify({
        name: "own",
        description: markup,
        duration: "1s",
        dependency: { latency: 1 },
        load: { rate: 9 }
      })
    })
    const [own, html] = ["own.json", "report.html"].map((name) => join(dirname(file), name)) as [string, string]
    await simulate([file, "--scenario", "outage", "--scenario", own, "--rps", "20", "--html", html])
    const { page, errors, requests } = await open()
    await page.goto(pathToFileURL(html).href)
    const titles = () => page.locator("figcaption").allTextContents()

    expect(await titles()).toEqual(["Successes: outage", "Successes: own"])
    expect(await page.locator("tr.scenario").last().textContent()).toBe(`own${markup}`)

    await page.locator("nav").getByRole("button", { name: "outage" }).click()
    expect(await titles()).toHaveLength(8)
    expect((await titles()).slice(0, 2)).toEqual(["How calls ended: risk", "How calls ended: timeout only"])
    // The last plot has nothing at this height but the shading. The breaker is open midway, and closed at the end.
    const shadeAt = (share: number) =>
      page
        .locator("canvas")
        .last()
        .evaluate((canvas: HTMLCanvasElement, share) => {
          const pixel = canvas.getContext("2d")?.getImageData(canvas.width * share, canvas.height * 0.45, 1, 1)
          const [red = 0, green = 0] = pixel?.data ?? []
          return red > 2 * green ? "red" : "none"
        }, share)
    await expect.poll(() => shadeAt(0.45), { timeout: 30_000 }).toBe("red")
    expect(await shadeAt(0.95)).toBe("none")

    await page.getByLabel("Policy").selectOption("mail")
    expect((await titles())[0]).toBe("How calls ended: mail")
    expect([errors, requests]).toEqual([[], [pathToFileURL(html).href]])
  })
})
