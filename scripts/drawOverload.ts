// `npm run picture`: draws the README's picture from the simulator.
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { Scenarios, Simulator } from "effect-resilience/simulator"
import { root } from "./manifest.ts"

const common = { name: "search", idempotent: true, timeout: "1 second" } as const
const contestants: ReadonlyArray<{ label: string; colour: string; options: Omit<Policy.Options, "idempotent"> }> = [
  { label: "A timeout", colour: "#c0392b", options: {} },
  { label: "With a classic breaker", colour: "#b9770e", options: { circuitBreaker: {} } },
  { label: "Policy.adaptive", colour: "#1e8449", options: Policy.adaptive }
]
const seconds = 90
const scenario = Scenarios.overload({ rate: 200, latency: 50, workers: 30, clients: 8, duration: seconds * 1000 })
const capacity = 600

const plot = { left: 48, right: 744, top: 60, bottom: 240, max: 1_200 }
const x = (second: number): number => Math.round(plot.left + (second / seconds) * (plot.right - plot.left))
const y = (rate: number): number => Math.round(plot.bottom - (rate / plot.max) * (plot.bottom - plot.top))
const text = (left: number, top: number, words: string, more = ""): string =>
  `<text x="${left}" y="${top}" ${more}>${words}</text>`

const lines = await Effect.runPromise(
  Effect.forEach(contestants, ({ label, colour, options }, index) =>
    Effect.map(Simulator.run(Policy.make({ ...common, ...options }), scenario), ({ timeline, phases }) => {
      const steps = Map.groupBy(timeline, ({ from }) => Math.floor(from / 1000))
      const points = [...steps].map(
        ([second, within]) => `${x(second + 0.5)},${y(within.reduce((sum, { succeeded }) => sum + succeeded, 0))}`
      )
      const share = Math.round(100 * (phases.find(({ troubled }) => troubled)?.goodput ?? Number.NaN))
      return [
        `<polyline points="${points.join(" ")}" fill="none" stroke="${colour}" stroke-width="2"/>`,
        text(plot.left + index * 220, 44, `${label}: ${share}%`, `fill="${colour}" font-weight="bold"`)
      ].join("\n")
    })
  )
)

const title =
  "Calls a second that succeed, of 8 clients, and their share of the dependency's capacity during the overload"
const svg = [
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 270" font-family="sans-serif" font-size="13" fill="#333">',
  `<title>${title}</title>`,
  '<rect width="760" height="270" fill="#fff"/>',
  text(plot.left, 22, title),
  `<rect x="${x(15)}" y="${plot.top}" width="${x(45) - x(15)}" height="${plot.bottom - plot.top}" fill="#eee"/>`,
  text(x(30), plot.bottom + 20, "Load is 3× capacity", 'text-anchor="middle"'),
  ...[0, 300, capacity, 900].flatMap((rate) => [
    `<path d="M${plot.left} ${y(rate)}H${plot.right}" stroke="#ccc"/>`,
    text(plot.left - 6, y(rate) + 4, String(rate), 'text-anchor="end"')
  ]),
  text(plot.right, y(capacity) - 5, "Capacity", 'text-anchor="end"'),
  ...[0, 15, 45, 60, 75, 90].map((second) => text(x(second), plot.bottom + 20, `${second} s`, 'text-anchor="middle"')),
  ...lines,
  "</svg>\n"
]
writeFileSync(join(root, "docs/overload.svg"), svg.join("\n"))
