/** A position among a plot's points, which the keyboard moves. */
export interface KeyboardCursor {
  /** The chosen point, while the plot has the focus. */
  readonly index: () => number | undefined
  /** Tells a screen reader what the plot shows at a point. */
  readonly announce: (index: number, text: string) => void
}

/** Makes a plot a slider over its times. It holds on to a time, since a live plot's points shift under it. */
export const makeKeyboardCursor = (
  plot: HTMLElement,
  times: () => ReadonlyArray<number>,
  onMove: () => void
): KeyboardCursor => {
  let chosen: number | undefined
  const index = () => {
    const time = chosen
    return time === undefined
      ? undefined
      : Math.max(
          0,
          times().findLastIndex((each) => each <= time)
        )
  }
  const moveTo = (target: number | undefined) => {
    chosen = target === undefined ? undefined : times()[Math.max(0, Math.min(target, times().length - 1))]
    onMove()
  }
  Object.assign(plot, { tabIndex: 0, role: "slider", ariaValueMin: "0" })
  plot.addEventListener("blur", () => moveTo(undefined))
  plot.addEventListener("pointermove", () => chosen !== undefined && moveTo(undefined))
  plot.addEventListener("focus", () => plot.matches(":focus-visible") && moveTo(Number(plot.ariaValueNow)))
  plot.addEventListener("keydown", (event) => {
    const all = times().length
    const page = Math.ceil(all / 10)
    const moves: Record<string, number> = {
      ArrowLeft: -1,
      ArrowRight: 1,
      PageDown: -page,
      PageUp: page,
      Home: -all,
      End: all
    }
    const move = moves[event.key]
    // With Alt, an arrow is the browser's Back or Forward.
    if (move === undefined || event.altKey || event.ctrlKey || event.metaKey) return
    event.preventDefault()
    moveTo((index() ?? Number(plot.ariaValueNow)) + move)
  })
  return {
    index,
    announce: (now, text) =>
      Object.assign(plot, {
        ariaValueMax: String(Math.max(0, times().length - 1)),
        ariaValueNow: String(now),
        ariaValueText: text
      })
  }
}
