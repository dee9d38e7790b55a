// The report is an overview and a section for each comparison. Links and `:target` choose what a screen shows.
import { html, type Markup, renderPage } from "../../../layers/charts/index.ts"
import type { Comparison, Run } from "../compare.ts"
import { notesOf } from "../notes.ts"
import { columns } from "../rows.ts"
import type { Replay } from "../trace/replay.ts"
import { percent } from "../units.ts"
import { scoresOf, verdictOf, verdictRule } from "../verdict.ts"
import { main } from "./browser/main.ts"
import { plots } from "./browser/plots.ts"
import { scenarioFacts } from "./settings.ts"
import { styles } from "./styles.ts"
import { betterBadge, factList, resultsTable, settingsTable } from "./tables.ts"
import { viewOf } from "./views.ts"

/** What the command was asked, for a reader who never saw it. */
export interface About {
  readonly facts: ReadonlyArray<readonly [name: string, value: string]>
  readonly warnings: ReadonlyArray<string>
  readonly replay: Replay | undefined
}

interface Section extends Comparison {
  readonly id: string
}

/** Made from the names, so that a link still works in a later report of the same file. */
const withIds = (comparisons: ReadonlyArray<Comparison>): ReadonlyArray<Section> => {
  const taken = new Set<string>()
  return comparisons.map((comparison) => {
    const stem = `${comparison.policy}--${comparison.scenario}`.replace(/[^\p{L}\d_-]+/gu, "-")
    const id = taken.has(stem) ? `${stem}.${taken.size}` : stem
    taken.add(id)
    return { ...comparison, id }
  })
}

const findings = (comparison: Comparison) =>
  html`${verdictOf(comparison).sentences.map((sentence) => html`<p>${sentence}</p>`)}
${notesOf(comparison).map((note) => html`<p class="note">${note}</p>`)}`

const summaryTable = (sections: ReadonlyArray<Section>) => {
  const rowOf = (section: Section) => {
    const { better } = verdictOf(section)
    const cellOf = (run: Run) =>
      html`<td data-label="${run.label}">${percent(run.result.successRate)}${better.includes(run) && html` ${betterBadge}`}</td>`
    return html`<tr><th scope="row"><a href="#${section.id}">${section.scenario}</a> <span class="muted">${section.description}</span></th>
${section.runs.map(cellOf)}<td class="why">${findings(section)}</td></tr>`
  }
  return html`${scoresOf(sections).map((score) => html`<p class="score">${score}</p>`)}
<div class="card"><table class="summary">
<thead><tr><th scope="col">scenario, and calls that succeeded</th>${sections[0]?.runs.map(({ label }) => html`<th scope="col">${label}</th>`)}<th scope="col">why</th></tr></thead>
<tbody>${sections.map(rowOf)}</tbody>
</table></div>`
}

const policyOverview = (policy: string, sections: ReadonlyArray<Section>, isAlone: boolean) =>
  html`<h2>Policy ${policy}</h2>
${settingsTable(sections[0]?.runs ?? [])}
${!isAlone && summaryTable(sections)}`

const scenarioSection = (
  section: Section,
  siblings: ReadonlyArray<Section>,
  about: About,
  isAlone: boolean
): Markup => {
  const links = siblings.map(
    ({ id, scenario }) => html`<a href="#${id}" aria-current="${id === section.id ? "page" : "false"}">${scenario}</a>`
  )
  return html`<section id="${section.id}" class="scenario" tabindex="-1" aria-label="${section.policy}: ${section.scenario}">
${!isAlone && html`<nav aria-label="Scenarios"><a href="#overview">Overview</a>${links}</nav>`}
<h2>${section.policy}: ${section.scenario} <span class="muted">${section.description}</span></h2>
${factList(scenarioFacts(section.setup, about.replay))}
<div class="findings">${findings(section)}</div>
${resultsTable(section)}
<div class="charts"></div>
<noscript><p class="muted">The plots over time need scripts.</p></noscript>
</section>`
}

/** One HTML file that needs nothing else. */
export const renderReport = (comparisons: ReadonlyArray<Comparison>, about: About): string => {
  const sections = withIds(comparisons)
  const byPolicy = Map.groupBy(sections, ({ policy }) => policy)
  const isAlone = sections.length === 1
  const title = `Simulation of ${byPolicy.size > 3 ? `${byPolicy.size} policies` : [...byPolicy.keys()].join(", ")}`
  const body = html`<header><h1>${title}</h1></header>
<main class="${isAlone ? "single" : "paged"}">
<section id="overview" tabindex="-1" aria-label="Overview">
<p>Each policy ran in virtual time against a modelled dependency, beside <b>timeout only</b>: the same timeout with nothing else. Every run of a scenario met the same calls.</p>
${factList(about.facts)}
${about.warnings.map((warning) => html`<p class="note">Warning: ${warning}</p>`)}
${[...byPolicy].map(([policy, own]) => policyOverview(policy, own, isAlone))}
</section>
${sections.map((section) => scenarioSection(section, byPolicy.get(section.policy) ?? [], about, isAlone))}
</main>
<footer><h2>How to read it</h2>
${factList([["better", verdictRule], ["highlighted", "a figure that is well ahead of another run's, and behind none"], ...columns])}
<p class="muted keys">To read a plot's values, point at it, or tab to it and use the arrow keys.</p>
</footer>`
  const data = sections.map((section) => viewOf(section, section.id))
  return renderPage({ title, body, data, styles, parts: { plots }, main })
}
