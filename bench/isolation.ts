// Whether a hung dependency hurts the lab: 400 requests a second, half for a case and half for a decision.
import { scripts, startCopy } from "../examples/lab/demo/copies.ts"
import { drive, get, percentile } from "../examples/lab/demo/load.ts"
import { startFakeRisk } from "../examples/lab/fakeRisk.ts"

const perSecond = 400
const seconds = 8

const p99s = async (url: string, seconds: number) => {
  const send = (index: number) => get(`${url}/cases/${index}${index % 2 === 0 ? "" : "/decision"}`)
  const samples = await Promise.all(await drive(perSecond, seconds, send))
  const failed = samples.find(({ status }) => status !== 200)
  if (failed) throw new Error(`A request was not answered: ${failed.status} ${failed.body}`)
  const p99Of = (parity: number) =>
    percentile(
      samples.filter((_, index) => index % 2 === parity),
      0.99
    )
  return { cases: p99Of(0), decisions: p99Of(1) }
}

const measure = async (script: string) => {
  const risk = await startFakeRisk()
  const { url, stop } = await startCopy(script, { RISK_URL: risk.url })
  await p99s(url, 5)
  const healthy = await p99s(url, seconds)
  risk.behave({ delayMs: 3_600_000 })
  // Long enough for the lab's breaker to open. The probes that follow are part of the figures.
  const opening = await p99s(url, 3)
  const hung = await p99s(url, seconds)
  await Promise.all([stop(), risk.stop()])
  return { healthy, opening, hung }
}

const lab = await measure(scripts.lab)
const timeoutOnly = await measure(scripts.timeoutOnly)

console.log("| p99, ms | Lab | Timeout only |\n|-|-|-|")
for (const [route, title] of [
  ["cases", "GET /cases/:id"],
  ["decisions", "GET /cases/:id/decision"]
] as const) {
  for (const [phase, when] of [
    ["healthy", "healthy"],
    ["opening", "first 3 s of the hang"],
    ["hung", "hung"]
  ] as const) {
    console.log(`| ${title}, ${when} | ${lab[phase][route].toFixed(1)} | ${timeoutOnly[phase][route].toFixed(1)} |`)
  }
}
const slowdown = Math.max(lab.opening.cases, lab.hung.cases) / lab.healthy.cases
console.log(`\nCases, hung against healthy: ${slowdown.toFixed(2)}× (goal: at most 2×)`)
const gain = timeoutOnly.hung.decisions / lab.hung.decisions
console.log(`Decisions with the breaker open, below timeout only: ${gain.toFixed(0)}× (goal: at least 25×)`)
