import type { Kit } from "../../../charts/index.ts"
import type { EventLine } from "../view.ts"

interface EventsPane {
  readonly element: HTMLElement
  readonly scope: () => string
  readonly update: (events: ReadonlyArray<EventLine>) => void
}

/** Recent events, of every policy or of the chosen one. */
export const makeEvents = ({ el, clock, format }: Kit, onScopeChange: () => void): EventsPane => {
  const scope = el("select", "", new Option("All policies", "all"), new Option("This policy", "shown"))
  scope.ariaLabel = "Whose events to show"
  scope.addEventListener("change", onScopeChange)
  const body = el("tbody")
  const showEvent = ({ time, name, key, label, tone, text, count }: EventLine) =>
    el(
      "tr",
      "",
      el("td", "muted", clock(time)),
      el("td", "", el("span", `badge ${tone}`, label)),
      el("td", "", el("b", "", name), el("span", "muted", key === undefined ? "" : ` ${key}`)),
      el("td", "", text),
      el("td", "muted", count > 1 ? `× ${format(count, "count")}` : "")
    )
  return {
    element: el(
      "section",
      "events card",
      el("div", "heading", el("h2", "", "Recent events"), scope),
      el("table", "", body)
    ),
    scope: () => scope.value,
    update: (events) => {
      // Redrawing would take away text that the reader is copying.
      const selection = getSelection()
      if (selection?.isCollapsed === false && body.contains(selection.anchorNode)) return
      body.replaceChildren(...events.map(showEvent))
      if (events.length === 0) body.append(el("tr", "", el("td", "muted", "Nothing has happened yet.")))
    }
  }
}
