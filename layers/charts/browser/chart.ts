import type UPlot from "uplot"
import type { makeKeyboardCursor } from "./cursor.ts"
import type { Basics, Tone, Unit } from "./kit.ts"

/** What a page's code is given to build itself with. */
export interface Kit extends Basics {
  /** Appends a plot to `parent`. It follows its parent's width and the reader's colour scheme. */
  readonly chart: (parent: HTMLElement, options: ChartOptions) => Chart
}

export interface Series {
  readonly label: string
  readonly tone: Tone
  /** A `"line"` by default. Each `"area"` is stacked on those before it. `"dashed"` suits limits and baselines. */
  readonly style?: "line" | "area" | "dashed"
}

export interface ChartOptions {
  readonly title: string
  readonly unit: Unit
  /** What the seconds along the bottom are: since the epoch (`"clock"`), or since the start (`"elapsed"`). */
  readonly time: "clock" | "elapsed"
  readonly series: ReadonlyArray<Series>
  /** In pixels, 170 by default. */
  readonly height?: number
  /** Whether each value holds from its time until the next, as a count for an interval does. */
  readonly steps?: boolean
}

/** A shaded span of time, such as while a breaker was open. */
export interface Band {
  readonly from: number
  readonly to: number
  readonly tone: Tone
  readonly label?: string
  /** Draws it as a bar along the top, so that it can be told from the bands that it overlaps. */
  readonly bar?: boolean
}

export interface ChartData {
  /** Ascending, in seconds. */
  readonly times: ReadonlyArray<number>
  /** One column for each series. `null` leaves a gap. */
  readonly values: ReadonlyArray<ReadonlyArray<number | null>>
  readonly bands?: ReadonlyArray<Band>
  /** The span of time to show, by default that of `times`. */
  readonly span?: readonly [from: number, to: number]
}

export interface Chart {
  readonly update: (data: ChartData) => void
  readonly remove: () => void
}

export const makeChart =
  (uPlot: typeof UPlot, { el, format, clock }: Basics, makeCursor: typeof makeKeyboardCursor): Kit["chart"] =>
  (parent, { title, unit, time, series, height = 170, steps = false }) => {
    const color = (name: string) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`)
    let data: ChartData = { times: [], values: [] }
    const end = () => data.span?.[1] ?? data.times.at(-1) ?? 0
    const formatTime = (seconds: number) => {
      if (time === "clock") return clock(seconds * 1000)
      const [length, name] = end() > 21_600 ? [3600, "h"] : end() > 600 ? [60, "min"] : [1, "s"]
      return `${+(seconds / length).toFixed(2)} ${name}`
    }
    const timeAt = (index: number) => {
      const from = formatTime(data.times[index] ?? 0)
      return steps ? `${from} to ${formatTime(data.times[index + 1] ?? end())}` : from
    }

    // uPlot's own legend would show the stacked heights, where a reader wants each series' own value.
    const readings = series.map(() => el("b"))
    const cursorTime = el("span", "muted")
    const legend = series.map(({ label, tone, style = "line" }, i) =>
      el("li", tone, el("i", style), `${label} `, readings[i] ?? "")
    )
    const list = el("ul", "legend", ...legend)
    const shadingKey = el("p", "shading")
    const canvas = Object.assign(el("div", "plot"), { ariaLabel: title })
    const figure = el("figure", "chart", el("figcaption", "", title, cursorTime), canvas, list, shadingKey)
    parent.append(figure)

    const keyboard = makeCursor(
      canvas,
      () => data.times,
      () => followKeyboard()
    )
    const followKeyboard = () => {
      const index = keyboard.index()
      const from = data.times[index ?? -1]
      const middle = steps && from !== undefined ? (from + (data.times[(index ?? 0) + 1] ?? end())) / 2 : from
      plot.setCursor(middle === undefined ? { left: -10, top: -10 } : { left: plot.valToPos(middle, "x"), top: 1 })
    }
    const pointedAt = (plot: UPlot) => {
      const { idx, left = -1 } = plot.cursor
      if (!steps || left < 0) return idx ?? undefined
      return Math.max(
        0,
        data.times.findLastIndex((from) => from <= plot.posToVal(left, "x"))
      )
    }
    const showReadings = (plot: UPlot) => {
      const pointed = keyboard.index() ?? pointedAt(plot)
      const index = pointed ?? (time === "clock" ? Math.max(0, data.times.length - 1) : 0)
      const texts = series.map((_, i) => format(data.values[i]?.[index], unit))
      cursorTime.textContent = pointed === undefined ? "" : timeAt(pointed)
      for (const [i, reading] of readings.entries()) {
        reading.textContent = pointed === undefined && time === "elapsed" ? "" : (texts[i] ?? "")
      }
      const now = data.times[index] ?? 0
      const shaded = (data.bands ?? []).flatMap(({ from, to, label }) => (from <= now && now < to && label) || [])
      const spoken = [...series.map(({ label }, i) => `${label} ${texts[i]}`), ...shaded]
      keyboard.announce(index, `${timeAt(index)}: ${spoken.join(", ")}`)
      // Once it has needed another line it keeps it, so that the page does not jump as the figures change.
      list.style.minHeight = `${list.offsetHeight}px`
    }
    const showShadingKey = () => {
      const tones = new Map((data.bands ?? []).map((band) => [band.label, band]))
      shadingKey.replaceChildren(
        ...[...tones.values()].flatMap(({ label, tone, bar }) =>
          label ? el("span", tone, el("i", bar ? "bar" : ""), label) : []
        )
      )
    }

    const shadeBands = (plot: UPlot) => {
      const { ctx, bbox } = plot
      const toPixel = (t: number) => Math.min(Math.max(plot.valToPos(t, "x", true), bbox.left), bbox.left + bbox.width)
      ctx.save()
      ctx.font = `${10 * devicePixelRatio}px ${getComputedStyle(figure).fontFamily}`
      ctx.textAlign = "left"
      ctx.textBaseline = "top"
      for (const { from, to, tone, label = "", bar } of data.bands ?? []) {
        const left = toPixel(from)
        const width = toPixel(to) - left
        const inset = 4 * devicePixelRatio
        ctx.fillStyle = color(tone)
        if (bar) {
          ctx.fillRect(left, bbox.top - 1.5 * inset, Math.max(width, inset / 2), inset)
          continue
        }
        ctx.fillStyle = `${color(tone)}1c`
        ctx.fillRect(left, bbox.top, width, bbox.height)
        ctx.fillStyle = color(tone)
        if (ctx.measureText(label).width + 2 * inset < width) ctx.fillText(label, left + inset, bbox.top + inset)
      }
      ctx.restore()
    }

    // The first areas lie at the bottom, and uPlot fills each later one down to the one below it.
    const areas = series.flatMap(({ style }, i) => (style === "area" ? [i + 1] : []))
    const stack = () => {
      const heights = data.times.map(() => 0)
      return series.map(({ style }, i) =>
        heights.map((below, t) => {
          const value = data.values[i]?.[t] ?? null
          if (style !== "area" || value === null) return value
          heights[t] = below + value
          return below + value
        })
      )
    }

    // A limit many times above the values would flatten them, so it is left to the legend.
    const top = () => {
      const highest = stack().map((column) => column.reduce<number>((most, value) => Math.max(most, value ?? 0), 0))
      const values = Math.max(0, ...highest.filter((_, i) => series[i]?.style !== "dashed"))
      const distant = highest.map((most) => values > 0 && most > 10 * values)
      for (const [i, item] of legend.entries()) item.classList.toggle("distant", distant[i] && unit !== "fraction")
      return Math.max(unit === "fraction" ? 1 : 0, ...highest.filter((_, i) => !distant[i])) || 1
    }

    // A label too near the right edge would be cut off.
    const labelTimes = (plot: UPlot, ticks: Array<number>) =>
      ticks.map((tick) => {
        const room = plot.bbox.width / devicePixelRatio + 8 - plot.valToPos(tick, "x")
        return room < formatTime(tick).length * 3.5 ? "" : formatTime(tick)
      })
    const axis: UPlot.Axis = {
      stroke: () => color("muted"),
      font: `11px ${getComputedStyle(figure).fontFamily}`,
      ticks: { show: false },
      grid: { stroke: () => color("line"), width: 1 }
    }
    // Round numbers of seconds, and then of minutes and hours.
    const elapsedTicks = [0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30].concat(
      [1, 2, 5, 10, 15, 30].map((minutes) => minutes * 60),
      [1, 2, 3, 6, 12, 24, 48, 96, 240, 480].map((hours) => hours * 3600)
    )
    const wholeTicks = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat()
    // Paper is laid out after the last script has run, so a plot is drawn at one size for it, and CSS scales that.
    const size = () =>
      document.documentElement.classList.contains("printing")
        ? { width: 400, height: 150 }
        : { width: canvas.clientWidth, height }
    const plot: UPlot = new uPlot(
      {
        ...size(),
        padding: [8, 8, 0, 0],
        legend: { show: false },
        cursor: { y: false, points: { show: false }, drag: { x: false }, sync: { key: "page" } },
        scales: {
          x: { time: time === "clock", range: (_, min, max) => [data.span?.[0] ?? min, data.span?.[1] ?? max] },
          y: { range: () => [0, 1.18 * top()] }
        },
        axes: [
          {
            ...axis,
            size: 22,
            space: time === "clock" ? 75 : 50,
            grid: { show: false },
            values: labelTimes,
            ...(time === "elapsed" && { incrs: elapsedTicks })
          },
          {
            ...axis,
            size: 50,
            space: 28,
            values: (_, ticks) => ticks.map((tick) => format(tick, unit)),
            ...(unit === "count" && { incrs: wholeTicks })
          }
        ],
        series: [
          {},
          ...series.map(({ tone, style }): UPlot.Series => {
            const stroke = () => color(tone)
            if (style === "area") return { width: 0, fill: () => `${stroke()}b8`, points: { show: false } }
            // A value between two gaps has no line to lie on, so it gets a dot.
            const alone = (plot: UPlot, i: number) => {
              const column = Array.from<number | null | undefined>(plot.data[i] ?? [])
              return column.flatMap((value, t) =>
                value !== null && (column[t - 1] ?? column[t + 1] ?? null) === null ? [t] : []
              )
            }
            const points = { show: false, size: 4, fill: stroke, filter: alone }
            // uPlot draws across a gap and clips that out, which leaves stubs unless the gap is a little wider.
            const gaps: UPlot.Series.GapsRefiner = (_plot, _series, _first, _last, found) =>
              found.map(([from, to]) => [from - 1, to + 1])
            return {
              ...(steps ? { points: { show: false } } : { points, gaps }),
              stroke,
              width: style === "dashed" ? 1.25 : 1.75,
              dash: style === "dashed" ? [6, 5] : []
            }
          })
        ],
        bands: areas.slice(1).map((upper, i) => ({ series: [upper, areas[i] ?? 0] })),
        hooks: { drawAxes: [shadeBands], setCursor: [showReadings], setData: [showReadings] }
      },
      [[], ...stack()],
      canvas
    )

    const fit = () => {
      list.style.minHeight = ""
      // A hidden plot has no width.
      if (size().width > 0) plot.setSize(size())
    }
    const resizes = new ResizeObserver(fit)
    resizes.observe(canvas)
    const removal = new AbortController()
    const { signal } = removal
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(), { signal })
    for (const event of ["beforeprint", "afterprint"]) addEventListener(event, fit, { signal })

    return {
      update: (next) => {
        data = next
        // A step has a point at each end. uPlot's own steps leave out the one before a gap.
        const times = data.times.flatMap((from, index) => (steps ? [from, data.times[index + 1] ?? end()] : from))
        plot.setData([times, ...stack().map((column) => column.flatMap((value) => (steps ? [value, value] : value)))])
        showShadingKey()
        if (keyboard.index() !== undefined) queueMicrotask(followKeyboard)
      },
      remove: () => {
        removal.abort()
        resizes.disconnect()
        plot.destroy()
        figure.remove()
      }
    }
  }
