import type { Chart } from "../../../charts/index.ts"
import type { Detail, View } from "../view.ts"
import type { Dom, Pane } from "./dom.ts"

/** The state, figures and plots of the chosen policy. Only its plots exist, however many policies there are. */
export const makeDetail = (dom: Dom, controls: HTMLElement, abovePlots: HTMLElement): Pane<View> => {
  const { el, chart, clock, breakerState, setText, keyed, lasting } = dom
  const [name, badge, kind, what] = [el("h2"), el("span", "badge"), el("span", "muted"), el("p", "what")]
  const story = el("dl", "story")
  const facts = dom.factList()
  const summary = el("div", "", el("div", "heading", name, badge, kind), what, story, facts.element, controls)
  const grid = el("div", "charts")
  let charts: ReadonlyArray<Chart> = []
  let layout = ""

  const showStory = keyed<readonly [term: string, text: string]>(
    story,
    ([term]) => term,
    ([term]) => {
      const said = el("dd")
      return { element: el("div", "", el("dt", "muted", term), said), update: ([, text]) => setText(said, text) }
    }
  )

  const storyOf = ({ since, why, next, nextAt }: Detail["health"], now: number) => {
    const countdown = nextAt === undefined ? "" : `In ${lasting(nextAt - now)}, at ${clock(nextAt)}. `
    const lines = {
      Since: since !== undefined && `${clock(since)}, for ${lasting(now - since)}`,
      Why: why,
      Next: next && countdown + next
    }
    return Object.entries(lines).flatMap(([term, text]) => (text ? [[term, text] as const] : []))
  }

  const showCharts = (plots: Detail["charts"]) => {
    const wanted = JSON.stringify(plots.map(({ title, series }) => [title, series]))
    if (wanted === layout) return
    layout = wanted
    const focused = grid.contains(document.activeElement) ? document.activeElement?.ariaLabel : undefined
    for (const plot of charts) plot.remove()
    charts = plots.map((options) => chart(grid, { ...options, time: "clock", height: 150 }))
    for (const plot of grid.querySelectorAll<HTMLElement>(".plot")) if (plot.ariaLabel === focused) plot.focus()
  }

  return {
    element: el("section", "detail", summary, abovePlots, grid),
    update: ({ detail, time }) => {
      summary.className = `summary card ${detail?.status.tone ?? "grey"}`
      badge.hidden = detail === undefined
      setText(name, detail?.name ?? "No policies yet")
      setText(badge, detail?.status.label ?? "")
      setText(kind, detail?.kind ?? "")
      setText(what, detail?.health.what ?? "Each policy appears here as soon as it is built.")
      showStory(detail ? storyOf(detail.health, time) : [])
      facts.update(detail?.facts ?? [])
      showCharts(detail?.charts ?? [])
      if (detail === undefined) return
      const { times, span } = detail
      const bands = detail.states.map(({ state, ...when }) => ({ ...when, ...breakerState(state) }))
      for (const [i, { values }] of detail.charts.entries()) charts[i]?.update({ times, values, bands, span })
    }
  }
}
