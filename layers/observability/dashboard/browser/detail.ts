import type { Chart, Kit } from "../../../charts/index.ts"
import type { Detail, Fact } from "../view.ts"

interface DetailPane {
  readonly element: HTMLElement
  readonly update: (detail: Detail | undefined) => void
}

/** The state, figures and plots of the chosen policy. Only its plots exist, however many policies there are. */
export const makeDetail = ({ el, format, chart, breakerState }: Kit): DetailPane => {
  const heading = el("div", "heading")
  const explanation = el("p", "muted")
  const facts = el("dl")
  const summary = el("div", "summary card", heading, explanation, facts)
  const grid = el("div", "charts")
  let charts: ReadonlyArray<Chart> = []
  let layout = ""

  const showFact = ({ label, value, unit, outOf }: Fact) => {
    const limit = outOf === undefined ? "" : el("small", "muted", ` of ${format(outOf, unit)}`)
    return el("div", "", el("dt", "muted", label), el("dd", "", format(value, unit), limit))
  }

  const showCharts = (plots: Detail["charts"]) => {
    const wanted = JSON.stringify(plots.map(({ title, series }) => [title, series]))
    if (wanted === layout) return
    layout = wanted
    for (const plot of charts) plot.remove()
    charts = plots.map((options) => chart(grid, { ...options, time: "clock", height: 150 }))
  }

  return {
    element: el("section", "detail", summary, grid),
    update: (detail) => {
      summary.className = `summary card ${detail?.status.tone ?? "grey"}`
      explanation.textContent = detail?.explanation ?? "Each policy appears here as soon as it is built."
      facts.replaceChildren(...(detail?.facts.map(showFact) ?? []))
      showCharts(detail?.charts ?? [])
      if (detail === undefined) return heading.replaceChildren(el("h2", "", "No policies yet"))
      const { name, kind, status, times, span } = detail
      heading.replaceChildren(el("h2", "", name), el("span", "badge", status.label), el("span", "muted", kind))
      const bands = detail.states.map(({ state, ...when }) => ({ ...when, ...breakerState(state) }))
      for (const [i, { values }] of detail.charts.entries()) charts[i]?.update({ times, values, bands, span })
    }
  }
}
