import { createHash } from "node:crypto"
import { readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { type Kit, makeChart } from "./browser/chart.ts"
import { makeKeyboardCursor } from "./browser/cursor.ts"
import { makeBasics } from "./browser/kit.ts"
import { html, type Markup } from "./html.ts"
import { theme } from "./theme.ts"

type Functions = Record<string, (...args: never) => unknown>

export interface Page<Data, Parts extends Functions> {
  readonly title: string
  /** Given to `main`, by way of JSON. */
  readonly data: Data
  /** What the page shows before `main` runs, and with scripts off. */
  readonly body?: Markup
  /** Runs in the browser, so it may use only its arguments and the browser's globals. */
  readonly main: (kit: Kit, data: Data, parts: Parts) => void
  /** More functions for `main` to call, under the same rule, so that a page can be written in several files. */
  readonly parts?: Parts
  /** CSS, after the shared theme. */
  readonly styles?: string
}

const uplotFile = (name: string) => readFileSync(createRequire(import.meta.url).resolve(`uplot/dist/${name}`), "utf8")

/** Runs in the browser, before any plot listens, so that each is drawn for paper in the light colours. */
const markPrinting = () => {
  addEventListener("beforeprint", () => document.documentElement.classList.add("printing"))
  addEventListener("afterprint", () => document.documentElement.classList.remove("printing"))
}

const hashSource = (text: string) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`

/**
 * One HTML file that holds its code, styles and data. Its content security policy lets no other code run, and allows
 * requests only to the origin that served it.
 *
 * ```ts
 * const html = renderPage({
 *   title: "Calls",
 *   data: { times: [0, 1, 2], values: [[10, 40, 20]] },
 *   main: ({ chart }, data) =>
 *     chart(document.body, { title: "Calls", unit: "perSecond", time: "elapsed", series: [{ label: "Sent", tone: "blue" }] }).update(data)
 * })
 * ```
 */
export const renderPage = <Data, Parts extends Functions = Record<never, never>>(page: Page<Data, Parts>): string => {
  const parts = Object.entries(page.parts ?? {}).map(([name, part]) => `${JSON.stringify(name)}: ${part}`)
  // A browser reads every line ending as \n before it checks the hash.
  const script = `${uplotFile("uPlot.iife.min.js")}
const basics = (${makeBasics})();
const kit = { ...basics, chart: (${makeChart})(uPlot, basics, ${makeKeyboardCursor}) };
(${markPrinting})();
(${page.main})(kit, JSON.parse(document.getElementById("data").textContent), { ${parts.join(",\n")} })`.replace(
    /\r\n?/g,
    "\n"
  )
  const styles = `${uplotFile("uPlot.min.css")}${theme}${page.styles ?? ""}`.replace(/\r\n?/g, "\n")
  const policy = `default-src 'none'; script-src ${hashSource(script)}; style-src ${hashSource(styles)}; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'`
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
${html`<title>${page.title}</title>`.source}
<link rel="icon" href="data:,">
<style>${styles}</style>
<body>${page.body?.source ?? ""}
<script type="application/json" id="data">${JSON.stringify(page.data ?? null).replaceAll("<", "\\u003c")}</script>
<script type="module">${script}</script>
</html>
`
}
