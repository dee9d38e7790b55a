import type { Chart, Kit } from "../../../layers/charts/index.ts"
import type { Row } from "../rows.ts"
import type { plots } from "./plots.ts"
import type { ReportData, View } from "./view.ts"

/** Shows one policy at a time: all of its scenarios in brief, or one of them in full. */
export const main = (kit: Kit, { summary, columns, views }: ReportData, parts: { plots: typeof plots }): void => {
  const { el } = kit
  const policies = [...new Set(views.map(({ policy }) => policy))]
  const picker = el("select", "", ...policies.map((policy) => new Option(policy, policy)))
  const nav = el("nav")
  const content = el("main")
  let charts: ReadonlyArray<Chart> = []

  const button = (label: string, view: View | undefined) => {
    const element = el("button", "", label)
    element.addEventListener("click", () => show(view))
    return element
  }

  const rowsOf = (rows: ReadonlyArray<Row>) =>
    rows.map(({ label, part, cells }, index) => {
      const texts = [label, ...columns.map((_, column) => cells[column] ?? "")]
      return el("tr", part ? "part" : index === 0 ? "policy" : "", ...texts.map((text) => el("td", "", text)))
    })

  const table = (rows: ReadonlyArray<HTMLElement>) => {
    const headings = columns.map(([heading, title]) => Object.assign(el("th", "", heading), { title }))
    const head = el("thead", "", el("tr", "", el("th"), ...headings))
    return el("div", "card", el("table", "", head, el("tbody", "", ...rows)))
  }

  const overviewRows = (view: View) => {
    const title = el("td", "", button(view.scenario, view), el("span", "muted", view.description))
    title.colSpan = columns.length + 1
    return [el("tr", "scenario", title), ...rowsOf(view.brief)]
  }

  const show = (chosen: View | undefined) => {
    const own = views.filter(({ policy }) => policy === picker.value)
    const view = own.length === 1 ? own[0] : own.find(({ scenario }) => scenario === chosen?.scenario)
    const tabs = (own.length > 1 ? [undefined, ...own] : []).map((target) =>
      Object.assign(button(target?.scenario ?? "All scenarios", target), { ariaPressed: String(target === view) })
    )
    nav.replaceChildren(...(policies.length > 1 ? [picker] : []), ...tabs)
    picker.onchange = () => show(view)
    for (const chart of charts) chart.remove()
    const grid = el("div", "charts")
    if (view) {
      const title = el("h2", "", `${view.scenario} `, el("span", "muted", view.description))
      content.replaceChildren(title, table(rowsOf(view.detailed)), grid)
    } else content.replaceChildren(table(own.flatMap(overviewRows)), grid)
    charts = view ? parts.plots(kit, grid, view, "full") : own.flatMap((each) => parts.plots(kit, grid, each, "brief"))
  }

  picker.ariaLabel = "Policy"
  const key = el("dl", "", ...columns.flatMap(([heading, meaning]) => [el("dt", "", heading), el("dd", "", meaning)]))
  document.body.append(el("header", "", el("h1", "", document.title), el("p", "muted", summary)), nav, content, key)
  show(undefined)
}
