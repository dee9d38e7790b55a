import { expect, it, vi } from "vitest"
import { html, type Kit, renderPage } from "../../../layers/charts/index.ts"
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
    body: html`<h2 title="${name}">${[name, false, html`<i>${1}</i>`]}</h2>`,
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

  it("gives its values to the keyboard, and holds on to the chosen time as a live plot moves", async () => {
    const { page } = await open()
    const main = ({ chart }: Kit) => {
      const plot = chart(document.body, {
        title: "Live",
        unit: "count",
        time: "clock",
        series: [{ label: "Calls", tone: "blue" }]
      })
      plot.update({ times: [1, 2, 3], values: [[10, 20, 30]] })
      addEventListener("keydown", ({ key }) => key === "n" && plot.update({ times: [2, 3, 4], values: [[20, 30, 40]] }))
    }
    await page.setContent(renderPage({ title: "Live", data: null, main }))
    const readings = [
      ["Tab", 30],
      ["ArrowLeft", 20],
      ["n", 20],
      ["End", 40],
      ["ArrowRight", 40],
      ["Home", 20]
    ] as const
    for (const [key, calls] of readings) {
      await page.keyboard.press(key)
      await expect.poll(() => page.innerText(".legend"), { timeout: 30_000 }).toBe(`Calls ${calls}`)
      expect(await page.getByRole("slider", { name: "Live" }).getAttribute("aria-valuetext")).toContain(
        `Calls ${calls}`
      )
    }
  })

  it("draws a step that lies between two gaps", async () => {
    const { page } = await open()
    const main = ({ chart }: Kit) =>
      chart(document.body, {
        title: "Steps",
        unit: "count",
        time: "elapsed",
        steps: true,
        series: [{ label: "Calls", tone: "red" }]
      }).update({ times: [0, 1, 2], values: [[null, 5, null]], span: [0, 3] })
    await page.setContent(renderPage({ title: "Steps", data: null, main }))
    const isDrawn = () =>
      page.locator("canvas").evaluate((canvas: HTMLCanvasElement) =>
        [0.2, 0.5, 0.85].map((share) => {
          const pixels = canvas.getContext("2d")?.getImageData(canvas.width * share, 0, 1, canvas.height).data ?? []
          return [...pixels].some((red, at) => at % 4 === 0 && red > 2 * (pixels[at + 1] ?? 0))
        })
      )
    await expect.poll(isDrawn, { timeout: 30_000 }).toEqual([false, true, false])
  })

  it("keeps markup in its title and data as text", async () => {
    const name = '"</title></script><!-- <b>bold</b> &amp;'
    const { page, errors } = await open()
    await page.setContent(report(name))
    expect([await page.title(), await page.textContent("h1")]).toEqual([name, name])
    expect([await page.getAttribute("h2", "title"), await page.textContent("h2")]).toEqual([name, `${name}1`])
    expect(errors).toEqual([])
  })
})
