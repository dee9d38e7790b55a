// Four copies of the lab on one Redis, with clocks 30 s apart and default settings: how much of a limit they admit,
// what a stopped Redis costs a call, and how soon an opening reaches copies that saw no failure. It fails on a miss.
import { setTimeout as sleep } from "node:timers/promises"
import type { Copy } from "../examples/lab/demo/copies.ts"
import { drive } from "../examples/lab/demo/load.ts"
import { startFakeRisk } from "../examples/lab/fakeRisk.ts"
import { isSharing, riskIsOpen, sendSms, startLabs } from "../test/layers/redis/labs.ts"
import { startRedis } from "../test/support/redis.ts"
import { median } from "./median.ts"

const limitPerSecond = 10
const callsPerSecond = 200

const redis = await startRedis()
const risk = await startFakeRisk()
const labs = await startLabs(4, redis.url, { RISK_URL: risk.url })

const load = async (seconds: number) =>
  Promise.all(
    await drive(callsPerSecond, seconds, async (index) => {
      const sentAt = performance.now()
      const status = await sendSms(labs[index % labs.length] as Copy)
      return { status, sentAt, endedAt: performance.now() }
    })
  )
type Samples = Awaited<ReturnType<typeof load>>

const accepted = (samples: Samples) => samples.filter(({ status }) => status === 202)
const latencies = (samples: Samples) => samples.map(({ sentAt, endedAt }) => endedAt - sentAt).sort((a, b) => a - b)

/** The most calls that were both sent and answered within one second, and so were certainly admitted within it. */
const busiestSecond = (samples: Samples): number =>
  Math.max(
    ...samples.map(
      (first) => samples.filter(({ sentAt, endedAt }) => sentAt >= first.sentAt && endedAt < first.sentAt + 1000).length
    )
  )

const millisUntil = async (met: (lab: Copy) => Promise<boolean>): Promise<number> => {
  const start = performance.now()
  while (performance.now() - start < 15_000 && (await Promise.all(labs.map(met))).includes(false)) await sleep(20)
  return performance.now() - start
}

const report = (what: string, value: number, goal: string, met: boolean): void => {
  console.log(`| ${what} | ${Math.round(value)} | ${goal} | ${met ? "met" : "MISSED"} |`)
  if (!met) process.exitCode = 1
}

try {
  await load(3)
  await millisUntil(isSharing)
  await sleep(1_100)
  console.log("| | Measured | Goal | |\n|-|-|-|-|")

  const steady = await load(15)
  const share = (100 * accepted(steady).length) / (15 * limitPerSecond)
  const busiest = busiestSecond(accepted(steady))
  report("Most admitted in any second", busiest, `at most ${limitPerSecond}`, busiest <= limitPerSecond)
  report("Admitted, in % of the limit", share, "95 or more", share >= 95)

  const underLoad = load(8)
  await sleep(2_000)
  redis.pause()
  await sleep(4_000)
  redis.resume()
  const resumedIn = await millisUntil(isSharing)
  const stopped = await underLoad
  const extra = (latencies(stopped).at(-1) as number) - median(latencies(steady))
  const failed = stopped.filter(({ status }) => status !== 202 && status !== 429).length
  report("Redis stopped: slowest call over the usual median, ms", extra, "at most 100", extra <= 100)
  report("Redis stopped: calls that failed", failed, "0", failed === 0)
  report("Redis continued: until all share again, ms", resumedIn, "they do", resumedIn < 15_000)

  risk.behave({ status: 500 })
  const decide = async (lab: Copy) => (await fetch(`${lab.url}/cases/7/decision`)).text()
  const failUntilOpen = async (lab: Copy) => {
    for (let round = 0; round < 20 && !(await riskIsOpen(lab)); round++) {
      await Promise.all(Array.from({ length: 10 }, () => decide(lab)))
    }
  }
  await Promise.all(labs.slice(0, 2).map(failUntilOpen))
  const openedIn = await millisUntil(riskIsOpen)
  report("Two copies open: until all are, ms", openedIn, "at most 1000", openedIn <= 1_000)
} finally {
  await Promise.all([...labs.map((lab) => lab.stop()), risk.stop(), redis.stop()])
}
