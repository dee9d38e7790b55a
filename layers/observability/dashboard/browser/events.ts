import type { EventLine, View } from "../view.ts"
import type { Dom, Pane } from "./dom.ts"

interface EventsPane extends Pane<View> {
  /** The reader's choice of events, as parameters of the request. */
  readonly query: () => Record<string, string>
}

/** Recent events, of every policy or of the chosen one. */
export const makeEvents = ({ el, clock, format, keyed, setText }: Dom, onChoice: () => void): EventsPane => {
  const scope = el("select", "", new Option("All policies", "all"), new Option("This policy", "shown"))
  scope.ariaLabel = "Whose events to show"
  const onlyChanges = Object.assign(el("input"), { type: "checkbox" })
  for (const control of [scope, onlyChanges]) control.addEventListener("change", onChoice)

  const showEvent = ({ time, name, label, tone }: EventLine): Pane<EventLine> => {
    const [whose, said, repeats] = [el("span", "muted"), el("span", "said"), el("span", "count muted")]
    return {
      element: el(
        "li",
        "",
        el("time", "muted", clock(time)),
        el("span", "", el("span", `badge ${tone}`, label)),
        el("span", "whose", el("b", "", name), whose),
        said,
        repeats
      ),
      update: ({ key, text, count }) => {
        setText(whose, key === undefined ? "" : ` ${key}`)
        setText(said, text)
        setText(repeats, count > 1 ? `× ${format(count, "count")}` : "")
      }
    }
  }
  const list = el("ol")
  const showEvents = keyed(
    list,
    ({ time, name, label, text }) => `${time} ${name} ${label} ${text.slice(0, 10)}`,
    showEvent
  )
  const footer = el("p", "muted")
  const choices = el("div", "choices", el("label", "", onlyChanges, " Changes of state only"), scope)

  return {
    element: el("section", "events card", el("div", "heading", el("h2", "", "Recent events"), choices), list, footer),
    query: () => ({ events: scope.value, changes: onlyChanges.checked ? "only" : "too" }),
    update: ({ events, startedAt, time }) => {
      showEvents(events)
      const day = time - startedAt < 43_200_000 ? "" : ` on ${new Date(startedAt).toLocaleDateString()}`
      const start = `The process started at ${clock(startedAt)}${day}. History and forced breakers do not outlive a restart.`
      setText(footer, events.length === 0 ? `None so far. ${start}` : start)
    }
  }
}
