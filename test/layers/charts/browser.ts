import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core"
import { getDocumentProxy } from "unpdf"
import { afterAll, beforeAll } from "vitest"

/** Runs one Chromium for a suite. Each page that it opens notes its errors and the addresses it asked for. */
export const useBrowser = (executablePath: string) => {
  let browser: Browser
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath, chromiumSandbox: process.getuid?.() !== 0 })
  }, 120_000)
  afterAll(() => browser?.close(), 60_000)
  return async (options: BrowserContextOptions = {}) => {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options })
    const errors: Array<string> = []
    const requests: Array<string> = []
    page.on("pageerror", (error) => errors.push(error.message))
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()))
    page.on("request", (request) => requests.push(request.url()))
    return { page, errors, requests }
  }
}

/** Runs in the page. Gives whatever reaches past the side of the screen, or has more in it than it shows. */
export const cutOff = () =>
  [...document.querySelectorAll("body, .card, td, th, dd, p, a, figure, canvas, li, button, .badge")]
    .filter((element) => element.checkVisibility())
    .filter(
      (element) => element.getBoundingClientRect().right > innerWidth || element.scrollWidth > element.clientWidth + 4
    )
    .map((element) => element.outerHTML.slice(0, 80))

/** The text of the page on A4 paper, with no white space, and the words that pass its right edge less `margin` points. */
export const printed = async (page: Page, margin: number) => {
  const pdf = await getDocumentProxy(new Uint8Array(await page.pdf({ format: "A4" })))
  const sheets = await Promise.all(Array.from({ length: pdf.numPages }, (_, index) => pdf.getPage(index + 1)))
  const contents = await Promise.all(sheets.map((sheet) => sheet.getTextContent()))
  const words = contents
    .flatMap(({ items }) => items.filter((item) => "str" in item))
    .filter(({ str }) => str.trim() !== "")
  const text = words
    .map(({ str }) => str)
    .join("")
    .replace(/\s/g, "")
    .normalize("NFKC")
  return {
    timesOf: (phrase: string) => text.split(phrase.replaceAll(" ", "")).length - 1,
    pastMargin: words.filter(({ transform, width }) => transform[4] + width > 595 - margin)
  }
}
