import type { View } from "../view.ts"
import type { Dom, Pane } from "./dom.ts"

type Seen = Pick<View, "startedAt" | "forced">

/** Says that the process has restarted, and what was lost with it. It remembers across a reload of the tab. */
export const makeRestartNotice = ({ el, clock }: Dom): Pane<View> => {
  const text = el("span")
  const dismiss = el("button", "", "Dismiss")
  const element = Object.assign(el("p", "notice amber", text, dismiss), { role: "status", hidden: true })
  dismiss.addEventListener("click", () => {
    element.hidden = true
  })
  const slot = `effect-resilience ${location.pathname}`
  // A browser may be set to refuse storage.
  const stored = <A>(use: (storage: Storage) => A): A | undefined => {
    try {
      return use(sessionStorage)
    } catch {
      return undefined
    }
  }
  let seen = stored((storage): Seen | null => JSON.parse(storage.getItem(slot) ?? "null"))
  return {
    element,
    update: ({ startedAt, forced }) => {
      if (seen && seen.startedAt !== startedAt) {
        const undone = seen.forced.filter((name) => !forced.includes(name))
        const lost = undone.length === 0 ? "" : ` No longer forced: ${undone.join(", ")}.`
        text.textContent = `The process restarted at ${clock(startedAt)}, and its earlier history is gone.${lost}`
        element.hidden = false
      }
      seen = { startedAt, forced }
      stored((storage) => storage.setItem(slot, JSON.stringify(seen)))
    }
  }
}
