// `npm start`: the lab and a copy with only a timeout, side by side, while their risk services slow down and fail.
import { scripts, startCopy } from "./demo/copies.ts"
import { drive, get, type Sample } from "./demo/load.ts"
import { isDecided, type PhaseResult, phaseRows, row, share } from "./demo/report.ts"
import { type Behaviour, startFakeRisk } from "./fakeRisk.ts"

const perSecond = 200

interface Phase {
  readonly title: string
  readonly seconds: number
  readonly risk: Partial<Behaviour>
  readonly recovering?: true
}

const phases: ReadonlyArray<Phase> = [
  { title: "Healthy", seconds: 4, risk: {} },
  { title: "Slow: the risk service takes 5 s", seconds: 9, risk: { delayMs: 5_000 } },
  { title: "Down: it answers 500", seconds: 4, risk: { status: 500 } },
  { title: "Recovered", seconds: 14, risk: {}, recovering: true }
]

const start = async (name: string, script: string) => {
  const risk = await startFakeRisk()
  const copy = await startCopy(script, { RISK_URL: risk.url })
  return { name, risk, copy, lastSecond: [] as Array<Sample> }
}

console.log("Starting the lab, and a copy that has only the timeout…")
const sides = await Promise.all([start("with policy", scripts.lab), start("timeout only", scripts.timeoutOnly)])

type Side = (typeof sides)[number]

const decide = async (side: Side, id: number) => {
  const sample = await get(`${side.copy.url}/cases/${id}/decision`)
  side.lastSecond.push(sample)
  return sample
}

/** Returns when the phase is over. Its slowest answers come during the next. */
const run = async (side: Side, phase: Phase): Promise<() => Promise<PhaseResult>> => {
  const { stats } = side.risk
  side.risk.behave(phase.risk)
  Object.assign(stats, { calls: 0, peakInFlight: 0 })
  const startedAt = performance.now()
  const answers = await drive(perSecond, phase.seconds, (id) => decide(side, id))
  const { calls, peakInFlight } = stats
  return async () => ({ startedAt, calls, peakInFlight, samples: await Promise.all(answers) })
}

const showProgress = () => {
  const parts = sides.map(({ name, lastSecond, risk }) => {
    const decided = share(lastSecond.splice(0), isDecided).padStart(6)
    return `${name}: ${decided} decided, ${String(risk.stats.inFlight).padStart(3)} calls waiting`
  })
  console.log(`  ${parts.join("  |  ")}`)
}

// Cold code is slow enough to pass for a fault of the risk service.
console.log("Warming up.")
for (const rate of [perSecond / 4, perSecond / 2, perSecond, perSecond]) {
  await Promise.all(sides.map(async (side) => Promise.all(await drive(rate, 2, (id) => decide(side, id)))))
}
console.log(`Asking each for ${perSecond} decisions a second.`)

const finished = []
for (const phase of phases) {
  console.log(`\n${phase.title}`)
  const progress = setInterval(showProgress, 1_000)
  finished.push({ phase, results: await Promise.all(sides.map((side) => run(side, phase))) })
  clearInterval(progress)
}

console.log(
  `\n${row(
    "GET /cases/:id/decision",
    sides.map(({ name }) => name)
  )}`
)
for (const { phase, results } of finished) {
  const rows = phaseRows(await Promise.all(results.map((result) => result())), phase.recovering === true)
  console.log([phase.title, ...rows].join("\n"))
}

await Promise.all(sides.flatMap(({ copy, risk }) => [copy.stop(), risk.stop()]))
