/**
 * Self-contained HTML pages with plots over time: what the dashboard and the simulator's report share.
 *
 * The page's code is ordinary TypeScript whose functions are written into the page as source text. So everything in a
 * `browser/` folder, and every `main` given to `renderPage`, may use only its arguments and the browser's globals.
 */
export type { Band, Chart, ChartData, ChartOptions, Kit, Series } from "./browser/chart.ts"
export type { Tone, Unit } from "./browser/kit.ts"
export { html, type Markup } from "./html.ts"
export { type Page, renderPage } from "./page.ts"
