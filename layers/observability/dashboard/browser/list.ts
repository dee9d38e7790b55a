import type { Kit } from "../../../charts/index.ts"
import type { Row } from "../view.ts"

interface List {
  readonly element: HTMLElement
  readonly update: (rows: ReadonlyArray<Row>, selected: string | undefined) => void
}

/** Every policy in a line or two. Rows are changed in place, so that focus, scrolling and clicks survive an update. */
export const makeList = ({ el, format }: Kit): List => {
  const makeRow = ({ id, name }: Row) => {
    const badge = el("span")
    const facts = el("span", "facts muted")
    const bar = el("span", "shares")
    const link = el("a", "row", el("b", "", name), badge, facts, bar)
    link.href = `#${new URLSearchParams({ show: id })}`
    link.title = name
    const update = (row: Row, selected: boolean) => {
      link.className = `row ${row.status.tone}`
      link.ariaCurrent = String(selected)
      badge.className = "badge"
      badge.textContent = row.status.label
      facts.textContent = row.facts.map(({ label, value, unit }) => `${label} ${format(value, unit)}`).join(" · ")
      bar.replaceChildren(
        ...row.shares.map(([tone, share]) => {
          const part = el("i", tone)
          part.style.width = `${share * 100}%`
          return part
        })
      )
    }
    return { link, update, searchText: "" }
  }

  const shown = new Map<string, ReturnType<typeof makeRow>>()
  const links = el("div", "rows")
  const search = el("input")
  search.type = "search"
  search.placeholder = "Filter by name or state"
  search.ariaLabel = search.placeholder
  const filter = () => {
    for (const { link, searchText } of shown.values()) link.hidden = !searchText.includes(search.value.toLowerCase())
  }
  search.addEventListener("input", filter)

  return {
    element: el("nav", "card", search, links),
    update: (rows, selected) => {
      const present = new Set(rows.map(({ id }) => id))
      for (const [id, { link }] of shown) {
        if (present.has(id)) continue
        link.remove()
        shown.delete(id)
      }
      for (const [place, row] of rows.entries()) {
        const entry = shown.get(row.id) ?? makeRow(row)
        shown.set(row.id, entry)
        entry.update(row, row.id === selected)
        entry.searchText = `${row.name} ${row.status.label}`.toLowerCase()
        if (links.children[place] !== entry.link) links.insertBefore(entry.link, links.children[place] ?? null)
      }
      filter()
    }
  }
}
