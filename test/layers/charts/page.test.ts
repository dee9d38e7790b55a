import { expect, it, vi } from "vitest"
import { renderPage } from "../../../layers/charts/index.ts"
import { describeWith } from "../../support/programs.ts"
import { useBrowser } from "./browser.ts"

vi.setConfig({ testTimeout: 90_000 })

const report = (name: string) =>
  renderPage({
    title: name,
    data: {
      name,
      times: [0, 1, 2],
      values: [
        [10, 10, 10],
        [1500, 1500, 1500]
      ]
    },
    parts: { shout: (text: string) => text.toUpperCase() },
    main: ({ chart, el }, data, { shout }) => {
      document.body.append(el("h1", "", data.name), el("p", "", shout("part")))
      chart(document.body, {
        title: "Calls",
        unit: "perSecond",
        time: "elapsed",
        series: [
          { label: "Good", tone: "green", style: "area" },
          { label: "Bad", tone: "red", style: "area" }
        ]
      }).update({ ...data, bands: [{ from: 0.5, to: 1, tone: "red", label: "Open" }] })
    }
  })

describeWith("chromium", "a rendered page", (chromium) => {
  const open = useBrowser(chromium)

  it("plots with no request, and reads out each stacked series' own value", async () => {
    const { page, errors, requests } = await open()
    await page.setContent(report("risk"))
    await page.hover(".u-over")
    await expect.poll(() => page.locator(".legend li").allTextContents()).toEqual(["Good 10/s", "Bad 1.5k/s"])
    expect(await page.textContent("p")).toBe("PART")
    expect({ errors, requests }).toEqual({ errors: [], requests: [] })
  })

  it("keeps markup in its title and data as text", async () => {
    const name = "</title></script><!-- <b>bold</b> &amp;"
    const { page, errors } = await open()
    await page.setContent(report(name))
    expect([await page.title(), await page.textContent("h1")]).toEqual([name, name])
    expect(errors).toEqual([])
  })
})
