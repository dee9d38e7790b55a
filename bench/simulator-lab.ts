// Does the simulator tell the truth? The lab runs over real HTTP while its risk service slows down, and the same policy
// file is simulated against the same course of events. Goal: success rate and calls sent agree within 10%.
// It needs a quiet machine: a lab that is short of CPU sheds calls, which the simulator does not model. And
// uneven arrivals, real or simulated (`"poisson"`), make this breaker recover about one timeout later than even ones.
import { fileURLToPath } from "node:url"
import { ConfigProvider, Effect } from "effect"
import { Policy } from "effect-resilience"
import { PolicyFile } from "effect-resilience/layers/config"
import { type Result, type Scenario, Simulator } from "effect-resilience/simulator"
import { scripts, startCopy } from "../examples/lab/demo/copies.ts"
import { drive, get } from "../examples/lab/demo/load.ts"
import { isDecided } from "../examples/lab/demo/report.ts"
import { healthy, startFakeRisk } from "../examples/lab/fakeRisk.ts"
import { RiskPolicy } from "../examples/lab/Risk.ts"

const rate = 200
const phases = [
  { title: "healthy", from: 0, until: 3, delayMs: healthy.delayMs },
  { title: "takes 5 s", from: 3, until: 12, delayMs: 5000 },
  { title: "recovered", from: 12, until: 19, delayMs: healthy.delayMs },
  { title: "takes 300 ms", from: 19, until: 22, delayMs: 300 }
]
// The real run is a single draw, so the breaker's jitter would decide the comparison.
const env = { RESILIENCE_RISK_CIRCUIT_BREAKER_OPEN_FOR: "5s" }

interface Figures {
  readonly calls: number
  readonly succeeded: number
  readonly sent: number
}

const real = async (script: string): Promise<ReadonlyArray<Figures>> => {
  const risk = await startFakeRisk()
  const copy = await startCopy(script, { ...env, RISK_URL: risk.url })
  const decide = (id: number) => get(`${copy.url}/cases/${id}/decision`)
  await Promise.all(await drive(rate / 2, 2, decide))
  const driven = []
  for (const { from, until, delayMs } of phases) {
    risk.behave({ delayMs })
    risk.stats.calls = 0
    driven.push({ answers: await drive(rate, until - from, decide), sent: risk.stats.calls })
  }
  const figures = await Promise.all(
    driven.map(async ({ answers, sent }) => ({
      calls: answers.length,
      succeeded: (await Promise.all(answers)).filter(isDecided).length,
      sent
    }))
  )
  await Promise.all([copy.stop(), risk.stop()])
  return figures
}

const scenario: Scenario = {
  duration: (phases.at(-1)?.until ?? 0) * 1000,
  step: "1 second",
  dependency: { latency: healthy.delayMs },
  load: { rate, arrivals: "even" },
  faults: phases.map(({ from, until, delayMs }) => ({ from: from * 1000, until: until * 1000, latency: delayMs }))
}

const total = (parts: ReadonlyArray<Figures>): Figures =>
  parts.reduce((a, b) => ({ calls: a.calls + b.calls, succeeded: a.succeeded + b.succeeded, sent: a.sent + b.sent }))

const byPhase = ({ timeline }: Result) => phases.map(({ from, until }) => total(timeline.slice(from, until)))

const layer = PolicyFile.layer(fileURLToPath(new URL("../examples/lab/policies.yml", import.meta.url)), {
  watch: false
})
const sides = [
  { name: "With policy", script: scripts.lab, run: Simulator.run(RiskPolicy, scenario, { layer }) },
  {
    name: "Timeout only",
    script: scripts.timeoutOnly,
    run: Simulator.run(Policy.make({ name: "timeout", timeout: "800 millis" }), scenario)
  }
]

const percent = (share: number) => `${(share * 100).toFixed(1)}%`

const printRow = (title: string, measured: Figures, simulated: Figures) => {
  const beside = (read: (figures: Figures) => number, show: (value: number) => string) => {
    const [real, model] = [read(measured), read(simulated)]
    return [show(real), show(model), Math.max(real, model) < 0.01 ? "" : percent(Math.abs(model - real) / real)]
  }
  const cells = [...beside(({ succeeded, calls }) => succeeded / calls, percent), ...beside(({ sent }) => sent, String)]
  console.log(`| ${title} | ${cells.join(" | ")} |`)
}

console.log("| | Success: real | simulated | apart | Sent: real | simulated | apart |\n|-|-|-|-|-|-|-|")
for (const { name, script, run } of sides) {
  const measured = await real(script)
  const provided = Effect.provideService(run, ConfigProvider.ConfigProvider, ConfigProvider.fromEnv({ env }))
  const simulated = byPhase(await Effect.runPromise(provided))
  for (const [index, { title }] of phases.entries()) {
    printRow(`${name}, ${title}`, measured[index] as Figures, simulated[index] as Figures)
  }
  printRow(`${name}, the slow-risk case: the first two`, total(measured.slice(0, 2)), total(simulated.slice(0, 2)))
  printRow(`${name}, in all`, total(measured), total(simulated))
}
