import { html, type Markup } from "../../../layers/charts/index.ts"
import type { Comparison, Run } from "../compare.ts"
import { columns, type Row, rowsOf } from "../rows.ts"
import { none, whole } from "../units.ts"
import { verdictOf } from "../verdict.ts"
import { settingsOf } from "./settings.ts"

export const betterBadge: Markup = html`<span class="badge green">better</span>`

const headings = ["calls", ...columns.map(([heading]) => heading)]

/** Each cell carries its heading, which a narrow screen shows above it. */
export const resultsTable = (comparison: Comparison): Markup => {
  const { better, leadsIn } = verdictOf(comparison)
  const rowOf = ({ run, label, part, calls, cells }: Row) => {
    const figures = columns.map(([heading], index) => {
      const text = cells[index] ?? ""
      return html`<td data-label="${heading}">${!part && leadsIn(run, heading) ? html`<mark>${text}</mark>` : text}</td>`
    })
    const badge = !part && better.includes(run) && html` ${betterBadge}`
    return html`<tr class="${part ? "part" : "run"}"><th scope="row">${label}${badge}</th><td data-label="calls">${whole(calls.calls)}</td>${figures}</tr>`
  }
  const groups = [...Map.groupBy(rowsOf(comparison, "with phases"), ({ run }) => run).values()]
  return html`<div class="card"><table class="figures">
<thead><tr><td></td>${headings.map((heading) => html`<th scope="col">${heading}</th>`)}</tr></thead>
${groups.map((rows) => html`<tbody>${rows.map(rowOf)}</tbody>`)}
</table></div>`
}

export const settingsTable = (runs: ReadonlyArray<Run>): Markup => {
  const hasRival = runs.some(({ role }) => role === "against")
  const settings = settingsOf(runs)
  const differing = settings.filter(({ values }) => hasRival && values[0] !== values[1])
  const rows = settings.map((setting) => {
    const differs = differing.includes(setting)
    const name = setting.name.split(/(?<=\.)/).map((part) => html`${part}<wbr>`)
    return html`<tr class="${differs && "differs"}"><th scope="row">${name}${differs && html` <span class="badge amber">differs</span>`}</th>${setting.values.map((value) => html`<td>${value ?? none}</td>`)}</tr>`
  })
  const sameness = hasRival && differing.length === 0 && "The two policies have the same settings. "
  return html`<div class="card"><table class="settings">
<thead><tr><th scope="col">setting</th>${runs.map(({ label }) => html`<th scope="col">${label}</th>`)}</tr></thead>
<tbody>${rows}</tbody>
</table></div>
<p class="muted">${sameness}What is not listed has its default.</p>`
}

export const factList = (facts: ReadonlyArray<readonly [string, string]>): Markup =>
  html`<dl>${facts.map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`
