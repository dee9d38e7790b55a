import { type Browser, type BrowserContextOptions, chromium } from "playwright-core"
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
