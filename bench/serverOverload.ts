// Goodput over real HTTP at three times a server's peak: good answers a second that come within the caller's patience.
import { fileURLToPath } from "node:url"
import { scripts, startCopy } from "../examples/lab/demo/copies.ts"
import { startFakeRisk } from "../examples/lab/fakeRisk.ts"
import { flood, requestFor, saturate } from "./http/sockets.ts"

const subject = fileURLToPath(new URL("http/subject.ts", import.meta.url))
const decision = "/cases/7/decision"
const computes = "/computes/7"

const cases = [
  { title: "Lab, bound by its own CPU", script: scripts.lab, path: decision },
  { title: "Timeout-only copy, bound by its own CPU", script: scripts.timeoutOnly, path: decision },
  { title: "2 ms of computing, adaptive guard", script: subject, path: computes, variant: "adaptive" },
  { title: "2 ms of computing, no guard", script: subject, path: computes, variant: "bare" }
]

const plan = { patience: 500, settleMillis: 3_000, millis: 5_000 }
const peakMillis = 1_500

console.log(
  "| Server | Peak, a second | Goodput at 3× | Share of peak | With fallbacks | p99 of good, ms | Urgent fifth answered |"
)
console.log("|-|-|-|-|-|-|-|")
for (const { title, script, path, variant = "" } of cases) {
  if (!title.includes(process.argv[2] ?? "")) continue
  const risk = await startFakeRisk()
  risk.behave({ delayMs: 0 })
  const { url, stop } = await startCopy(script, { RISK_URL: risk.url, VARIANT: variant })
  const plain = requestFor(path)
  // Just enough to keep the server busy.
  const width = variant ? 4 : 30
  await saturate(url, plain, width, variant ? 500 : 4_000)
  const peak = ((await saturate(url, plain, width, peakMillis)) * 1000) / peakMillis

  const requests = [requestFor(path, ["X-Urgent: 1"]), plain, plain, plain, plain]
  const results = await flood(url, { ...plan, requests, perSecond: 3 * peak })
  await Promise.all([stop(), risk.stop()])

  const latencies = results.flatMap(({ latencies }) => latencies).sort((a, b) => a - b)
  const goodput = (latencies.length * 1000) / plan.millis
  const fallbacks = (results.reduce((sum, { degraded }) => sum + degraded, 0) * 1000) / plan.millis
  const urgent = variant ? results[0] : undefined
  const cells = [
    title,
    peak.toFixed(0),
    goodput.toFixed(0),
    `${((100 * goodput) / peak).toFixed(0)}%`,
    `${((100 * (goodput + fallbacks)) / peak).toFixed(0)}%`,
    latencies[Math.floor(0.99 * latencies.length)]?.toFixed(0) ?? "",
    urgent ? `${((100 * urgent.latencies.length) / urgent.due).toFixed(1)}%` : ""
  ]
  console.log(`| ${cells.join(" | ")} |`)
}
console.log("\nGoal for the lab: at least 90% of its peak. A fallback to manual review is not goodput.")
