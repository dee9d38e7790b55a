import type { Band, Kit, Series, Tone, Unit } from "../../../../layers/charts/index.ts"
import type { Measure, Timeline, View } from "./view.ts"

/** Draws one scenario: how each run's calls ended, and then the runs side by side. */
export const plots = (kit: Kit, parent: HTMLElement, view: View): void => {
  type Line = Series & { readonly values: ReadonlyArray<number | null> }
  const tones: Record<Timeline["role"], Tone> = { policy: "blue", against: "purple", baseline: "amber" }
  const policy = view.timelines[0] as Timeline
  const flow: Unit = view.countedPer ? "count" : "perSecond"

  const trouble = view.trouble.map((span): Band => ({ ...span, tone: "grey", label: "Trouble", bar: true }))
  const breakerBands = ({ breaker }: Timeline) =>
    (view.hasManyBreakers ? [] : breaker).map(({ state, ...span }): Band => {
      const { label, tone } = kit.breakerState(state)
      return { ...span, tone, label: `Breaker ${label.toLowerCase()}` }
    })

  const plot = (title: string, unit: Unit, series: ReadonlyArray<Line>, bands: ReadonlyArray<Band> = []) =>
    kit.chart(parent, { title, unit, time: "elapsed", series, steps: true }).update({
      times: view.times,
      values: series.map(({ values }) => values),
      bands: [...trouble, ...bands],
      span: [0, view.seconds]
    })

  // The last line is drawn on top, and that should be the policy's.
  const linesOf = (measure: Measure) =>
    view.timelines
      .toReversed()
      .map((each): Line => ({ label: each.label, tone: tones[each.role], values: each[measure] }))
  const isUsed = ({ values }: Line) => values.some(Boolean)
  const perStep = view.countedPer ? `, per ${view.countedPer}` : ""

  for (const timeline of view.timelines) {
    const endings: Array<Line> = [
      { label: "Succeeded", tone: "green", style: "area", values: timeline.succeeded },
      { label: "Refused", tone: "blue", style: "area", values: timeline.refused },
      { label: "Timed out", tone: "amber", style: "area", values: timeline.timedOut },
      { label: "Failed", tone: "red", style: "area", values: timeline.failed }
    ]
    plot(`How calls ended${perStep}: ${timeline.label}`, flow, endings, breakerBands(timeline))
  }
  const calls: Line = { label: "calls made", tone: "grey", style: "dashed", values: policy.calls }
  const limits = linesOf("totalLimit").map(
    (line): Line => ({ ...line, label: `limit of ${line.label}`, style: "dashed" })
  )
  const sideBySide: Array<readonly [string, Unit, Array<Line>]> = [
    [`Attempts sent${perStep}`, flow, [calls, ...linesOf("sent")]],
    [`Retries and hedges sent${perStep}`, flow, linesOf("retries")],
    ["Median latency of successes", "millis", linesOf("p50")],
    ["p99 latency of successes", "millis", linesOf("p99")],
    ["Most attempts in flight, over all clients", "count", [...limits.filter(isUsed), ...linesOf("inFlight")]],
    ["Queued in the dependency", "count", linesOf("queued")],
    ["Breakers not closed, over all clients and keys", "count", view.hasManyBreakers ? linesOf("openBreakers") : []]
  ]
  for (const [title, unit, lines] of sideBySide) if (lines.some(isUsed)) plot(title, unit, lines)
}
