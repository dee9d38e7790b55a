import type { Kit } from "../../../../layers/charts/index.ts"
import type { plots } from "./plots.ts"
import type { View } from "./view.ts"

/** Adds a scenario's plots when it is first shown or printed. The rest of the page needs no script. */
export const main = (kit: Kit, views: ReadonlyArray<View>, parts: { plots: typeof plots }): void => {
  const draw = (isWanted: (grid: HTMLElement) => boolean) => {
    for (const view of views) {
      const grid = document.getElementById(view.id)?.querySelector<HTMLElement>(".charts")
      if (grid?.childElementCount === 0 && isWanted(grid)) parts.plots(kit, grid, view)
    }
  }
  const drawShown = () => draw((grid) => grid.clientWidth > 0)
  addEventListener("hashchange", () => {
    drawShown()
    // Going back to an address with no fragment hides the section that had the focus, and moves it nowhere.
    if (location.hash === "") document.getElementById("overview")?.focus({ preventScroll: true })
  })
  addEventListener("load", drawShown)
  addEventListener("beforeprint", () => draw(() => true))
  drawShown()
}
