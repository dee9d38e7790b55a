import type { Row, View } from "../view.ts"
import type { Dom, Pane } from "./dom.ts"

/** Every policy in a line or two. */
export const makeList = ({ el, format, keyed, setText }: Dom): Pane<View> => {
  // On a narrow screen the list stands above the detail, so the rest of it is folded away.
  const unfolded = 4
  let view: View | undefined

  const showRow = ({ id, name }: Row): Pane<Row> => {
    const [badge, said, bar] = [el("span", "badge"), el("span", "facts muted"), el("span", "shares")]
    const link = el("a", "", el("b", "", name), badge, said, bar)
    link.href = `#${new URLSearchParams({ show: id })}`
    link.addEventListener("click", () => document.querySelector(".summary")?.scrollIntoView({ block: "nearest" }))
    return {
      element: link,
      update: ({ status, trouble, facts, shares }) => {
        link.className = `row ${status.tone}`
        link.ariaCurrent = String(id === view?.detail?.id)
        setText(badge, status.label)
        setText(said, trouble ?? facts.map(({ label, value, unit }) => `${label} ${format(value, unit)}`).join(" · "))
        bar.replaceChildren(
          ...shares.map(([tone, share]) => {
            const part = el("i", tone)
            part.style.width = `${share * 100}%`
            return part
          })
        )
      }
    }
  }

  const links = el("div", "rows folded")
  const showRows = keyed(links, ({ id }) => id, showRow)
  const search = Object.assign(el("input"), { type: "search", placeholder: "Filter by name or state" })
  search.ariaLabel = search.placeholder
  const tally = el("span", "muted")
  const more = el("button", "more")

  const draw = () => {
    const { rows = [], total = 0 } = view ?? {}
    const wanted = search.value.trim().toLowerCase()
    const found = rows.filter(({ name, status }) => `${name} ${status.label}`.toLowerCase().includes(wanted))
    showRows(found)
    const count = found.length === total ? `${total} in all` : `${found.length} of ${total}`
    setText(tally, found.length === 0 && wanted !== "" ? `Nothing matches "${search.value.trim()}".` : count)
    const folded = links.classList.contains("folded")
    more.hidden = found.length <= unfolded
    more.ariaExpanded = String(!folded)
    setText(more, folded ? `Show ${found.length - unfolded} more` : "Show fewer")
  }
  search.addEventListener("input", draw)
  more.addEventListener("click", () => {
    links.classList.toggle("folded")
    draw()
  })

  return {
    element: el("nav", "card", search, links, el("div", "tally", tally, more)),
    update: (next) => {
      view = next
      draw()
    }
  }
}
