import type { Kit } from "../../../charts/index.ts"
import type { Fact } from "../view.ts"

export interface Pane<Data> {
  readonly element: HTMLElement
  readonly update: (data: Data) => void
}

/** Changes the page in place, so that an update takes away neither the focus nor text that the reader has selected. */
export interface Dom extends Kit {
  readonly setText: (element: HTMLElement, text: string) => void
  /** Returns the way to keep `parent`'s children as one pane for each item. */
  readonly keyed: <Item>(
    parent: HTMLElement,
    idOf: (item: Item) => string,
    make: (item: Item) => Pane<Item>
  ) => (items: ReadonlyArray<Item>) => void
  readonly factList: () => Pane<ReadonlyArray<Fact>>
  /** As `45 s` or `3 min 5 s`. */
  readonly lasting: (millis: number) => string
}

export const makeDom = (kit: Kit): Dom => {
  const { el, format } = kit
  const setText: Dom["setText"] = (element, text) => {
    if (element.textContent !== text) element.textContent = text
  }

  const keyed: Dom["keyed"] = (parent, idOf, make) => {
    let panes = new Map<string, ReturnType<typeof make>>()
    return (items) => {
      const before = panes
      panes = new Map()
      for (const item of items) {
        let id = idOf(item)
        while (panes.has(id)) id += " "
        const pane = before.get(id) ?? make(item)
        pane.update(item)
        panes.set(id, pane)
      }
      for (const [id, { element }] of before) if (!panes.has(id)) element.remove()
      for (const [place, { element }] of [...panes.values()].entries()) {
        // Moving an element blurs it, so the others move around the one that has the focus.
        const focused = element.contains(document.activeElement)
        for (let other = parent.children[place]; other !== element; other = parent.children[place]) {
          if (focused && other) parent.append(other)
          else parent.insertBefore(element, other ?? null)
        }
      }
    }
  }

  const showFact = ({ label }: Fact): Pane<Fact> => {
    const [figure, limit] = [el("span"), el("small", "muted")]
    return {
      element: el("div", "", el("dt", "muted", label), el("dd", "", figure, limit)),
      update: ({ value, unit, outOf }) => {
        setText(figure, format(value, unit))
        setText(limit, outOf === undefined ? "" : ` of ${format(outOf, unit)}`)
      }
    }
  }

  return {
    ...kit,
    setText,
    keyed,
    factList: () => {
      const element = el("dl", "figures")
      return { element, update: keyed(element, ({ label }) => label, showFact) }
    },
    lasting: (millis) => {
      const seconds = Math.max(0, Math.ceil(millis / 1000))
      const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60]
      return hours > 0 ? `${hours} h ${minutes} min` : `${minutes > 0 ? `${minutes} min ` : ""}${seconds % 60} s`
    }
  }
}
