import type UPlot from "uplot"
import type { Basics, Kit } from "./kit.ts"

/** A colour of the page's theme. Each is also a CSS variable (`--red`), and a class that sets `--tone`. */
export type Tone = "green" | "red" | "amber" | "blue" | "purple" | "teal" | "grey"

export type Unit = "count" | "perSecond" | "millis" | "fraction"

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
}

/** A shaded span of time, such as while a breaker was open. */
export interface Band {
  readonly from: number
  readonly to: number
  readonly tone: Tone
  readonly label?: string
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
  (uPlot: typeof UPlot, { el, format, clock }: Basics): Kit["chart"] =>
  (parent, { title, unit, time, series, height = 170 }) => {
    const color = (name: string) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`)
    const formatTime = (seconds: number) => (time === "clock" ? clock(seconds * 1000) : `${+seconds.toFixed(2)} s`)
    let data: ChartData = { times: [], values: [] }

    // uPlot's own legend would show the stacked heights, where a reader wants each series' own value.
    const readings = series.map(() => el("b"))
    const cursorTime = el("span", "muted")
    const legend = series.map(({ label, tone, style = "line" }, i) =>
      el("li", tone, el("i", style), `${label} `, readings[i] ?? "")
    )
    const list = el("ul", "legend", ...legend)
    const canvas = el("div")
    const figure = el("figure", "chart", el("figcaption", "", title, cursorTime), canvas, list)
    parent.append(figure)
    const showReadings = ({ cursor }: UPlot) => {
      const pointed = data.times[cursor.idx ?? -1]
      const index = cursor.idx ?? (time === "clock" ? data.times.length - 1 : undefined)
      cursorTime.textContent = pointed === undefined ? "" : formatTime(pointed)
      for (const [i, reading] of readings.entries()) {
        reading.textContent = index === undefined ? "" : format(data.values[i]?.[index], unit)
      }
      // Once it has needed another line it keeps it, so that the page does not jump as the figures change.
      list.style.minHeight = `${list.offsetHeight}px`
    }

    const shadeBands = (plot: UPlot) => {
      const { ctx, bbox } = plot
      const toPixel = (t: number) => Math.min(Math.max(plot.valToPos(t, "x", true), bbox.left), bbox.left + bbox.width)
      ctx.save()
      ctx.font = `${10 * devicePixelRatio}px ${getComputedStyle(figure).fontFamily}`
      ctx.textAlign = "left"
      ctx.textBaseline = "top"
      for (const { from, to, tone, label = "" } of data.bands ?? []) {
        const left = toPixel(from)
        const width = toPixel(to) - left
        const inset = 4 * devicePixelRatio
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
    const plot = new uPlot(
      {
        width: canvas.clientWidth,
        height,
        padding: [8, 8, 0, 0],
        legend: { show: false },
        cursor: { y: false, points: { show: false }, drag: { x: false }, sync: { key: "page" } },
        scales: {
          x: { time: time === "clock", range: (_, min, max) => [data.span?.[0] ?? min, data.span?.[1] ?? max] },
          y: { range: (_, __, max) => [0, 1.18 * (unit === "fraction" ? Math.max(1, max) : max || 1)] }
        },
        axes: [
          { ...axis, size: 22, space: 75, grid: { show: false }, values: labelTimes },
          { ...axis, size: 50, space: 28, values: (_, ticks) => ticks.map((tick) => format(tick, unit)) }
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
              stroke,
              points,
              gaps,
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

    const resizes = new ResizeObserver(() => {
      list.style.minHeight = ""
      plot.setSize({ width: canvas.clientWidth, height })
    })
    resizes.observe(canvas)
    const scheme = matchMedia("(prefers-color-scheme: dark)")
    const redraw = () => plot.redraw()
    scheme.addEventListener("change", redraw)

    return {
      update: (next) => {
        data = next
        plot.setData([[...data.times], ...stack()])
      },
      remove: () => {
        scheme.removeEventListener("change", redraw)
        resizes.disconnect()
        plot.destroy()
        figure.remove()
      }
    }
  }
