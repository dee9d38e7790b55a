import type { PatternFigures } from "../view.ts"
import type { Dom, Pane } from "./dom.ts"

type Table = PatternFigures["tables"][number]

/** The figures that each of the chosen policy's patterns declares. Counters are totals. */
export const makePatterns = ({ el, format, keyed, setText, factList }: Dom): Pane<ReadonlyArray<PatternFigures>> => {
  const showTable = ({ by, columns }: Table): Pane<Table> => {
    const body = el("tbody")
    const showRows = keyed<Table["rows"][number]>(
      body,
      ({ of }) => of,
      ({ of }) => {
        const cells = columns.map(({ label }) => {
          const cell = el("td")
          // A narrow screen has no room for the headings, and shows each beside its figure.
          cell.dataset.label = label
          return cell
        })
        return {
          element: el("tr", "", Object.assign(el("th", "", of), { scope: "row" }), ...cells),
          update: ({ values }) => {
            for (const [i, cell] of cells.entries()) setText(cell, format(values[i], columns[i]?.unit ?? "count"))
          }
        }
      }
    )
    const head = el("tr", "", el("th", "", by), ...columns.map(({ label }) => el("th", "", label)))
    return { element: el("table", "", el("thead", "", head), body), update: ({ rows }) => showRows(rows) }
  }

  const showPattern = ({ pattern, prominent }: PatternFigures): Pane<PatternFigures> => {
    const facts = factList()
    const tables = el("div")
    const showTables = keyed(tables, ({ by, columns }) => JSON.stringify([by, columns]), showTable)
    return {
      element: Object.assign(el("details", "", el("summary", "", pattern), facts.element, tables), { open: prominent }),
      update: (figures) => {
        facts.update(figures.facts)
        showTables(figures.tables)
      }
    }
  }

  const element = el("section", "patterns card")
  return { element, update: keyed(element, ({ pattern }) => pattern, showPattern) }
}
