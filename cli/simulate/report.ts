import { renderPage } from "../../layers/charts/index.ts"
import type { Step } from "../../src/simulator/index.ts"
import { main } from "./browser/main.ts"
import { plots } from "./browser/plots.ts"
import type { Course, ReportData } from "./browser/view.ts"
import type { Comparison, Run } from "./compare.ts"
import { columns, rowsOf } from "./rows.ts"

const styles = `
body { max-width: 1400px; margin: 0 auto; padding: 20px 24px 40px }
h1 { margin: 0; font-size: 20px }
h2 { margin: 18px 0 10px; font-size: 15px }
header p { margin: 2px 0 0 }
nav { display: flex; flex-wrap: wrap; gap: 6px; margin: 14px 0 }
button, select { font: inherit; color: inherit; cursor: pointer }
nav button, nav select { padding: 5px 12px; background: var(--card); border: 1px solid var(--line); border-radius: 6px }
nav button[aria-pressed="true"] { color: var(--card); background: var(--text); border-color: var(--text) }
.card { margin-bottom: 12px; overflow-x: auto }
td, th { white-space: nowrap }
tr > :not(:first-child) { text-align: right }
tr.policy { font-weight: 600 }
tr.part td { padding-block: 2px; border: 0; color: var(--muted); font-size: 12px }
tr.part td:first-child { padding-left: 28px }
tr.scenario td { background: color-mix(in srgb, var(--line) 35%, transparent); white-space: normal }
tr.scenario button { margin-right: 10px; padding: 0; border: 0; background: none; color: var(--blue); font-weight: 600 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 14px; margin-top: 20px; font-size: 12px }
dd { margin: 0; color: var(--muted) }
`

const courseOf = ({ role, label, result }: Run): Course => {
  const column = (read: (step: Step) => number | undefined) =>
    result.timeline.map((step) => {
      const value = read(step) ?? Number.NaN
      return Number.isFinite(value) ? +value.toPrecision(4) : null
    })
  const perSecond = (count: keyof Step) => column((step) => ((step[count] ?? 0) * 1000) / (step.until - step.from))
  return {
    role,
    label,
    calls: perSecond("calls"),
    succeeded: perSecond("succeeded"),
    refused: perSecond("refused"),
    timedOut: perSecond("timedOut"),
    failed: perSecond("failed"),
    sent: perSecond("sent"),
    retries: perSecond("retries"),
    p50: column((step) => step.p50),
    p99: column((step) => step.p99),
    inFlight: column((step) => step.inFlight),
    limit: column((step) => step.limit),
    queued: column((step) => step.queued),
    breaker: result.breaker.map(({ from, until, state }) => ({ from: from / 1000, to: until / 1000, state }))
  }
}

/** One HTML file that needs nothing else. */
export const renderReport = (comparisons: ReadonlyArray<Comparison>, summary: string): string => {
  const data: ReportData = {
    summary,
    columns,
    views: comparisons.map((comparison) => {
      const { policy, scenario, description, runs } = comparison
      const { timeline = [], phases = [], until = 0 } = runs[0]?.result ?? {}
      return {
        policy,
        scenario,
        description,
        brief: rowsOf(comparison, "brief"),
        detailed: rowsOf(comparison, "with phases"),
        seconds: until / 1000,
        times: timeline.map((step) => (step.from + step.until) / 2000),
        trouble: phases
          .filter(({ troubled }) => troubled)
          .map(({ from, until }) => ({ from: from / 1000, to: until / 1000 })),
        courses: runs.map(courseOf)
      }
    })
  }
  return renderPage({ title: "Simulation report", data, styles, parts: { plots }, main })
}
