import type { Band, Chart, Kit, Series, Tone, Unit } from "../../../layers/charts/index.ts"
import type { Course, Measure, View } from "./view.ts"

/** Draws one scenario: in brief, its successes alone; in full, how calls ended and then the contenders side by side. */
export const plots = (kit: Kit, parent: HTMLElement, view: View, extent: "brief" | "full"): ReadonlyArray<Chart> => {
  type Line = Series & { readonly values: ReadonlyArray<number | null> }
  const tones: Record<Course["role"], Tone> = { policy: "blue", against: "purple", baseline: "amber" }
  const policy = view.courses[0] as Course

  const trouble = view.trouble.map((span): Band => ({ ...span, tone: "grey", label: "Trouble" }))
  const bandsOf = ({ breaker }: Course) =>
    breaker.length > 0 ? breaker.map(({ state, ...span }) => ({ ...span, ...kit.breakerState(state) })) : trouble

  const plot = (title: string, unit: Unit, bands: ReadonlyArray<Band>, series: ReadonlyArray<Line>) => {
    const chart = kit.chart(parent, { title, unit, time: "elapsed", series })
    chart.update({ times: view.times, values: series.map(({ values }) => values), bands, span: [0, view.seconds] })
    return chart
  }

  const endings = (course: Course) =>
    plot(`How calls ended: ${course.label}`, "perSecond", bandsOf(course), [
      { label: "Succeeded", tone: "green", style: "area", values: course.succeeded },
      { label: "Refused", tone: "blue", style: "area", values: course.refused },
      { label: "Timed out", tone: "amber", style: "area", values: course.timedOut },
      { label: "Failed", tone: "red", style: "area", values: course.failed }
    ])

  const sideBySide = (title: string, unit: Unit, measure: Measure, guide?: readonly [string, Measure]) => {
    // The last line is drawn on top, and that should be the policy's.
    const lines = view.courses
      .toReversed()
      .map((course): Line => ({ label: course.label, tone: tones[course.role], values: course[measure] }))
    if (guide && policy[guide[1]].some((value) => value !== null)) {
      lines.unshift({ label: guide[0], tone: "grey", style: "dashed", values: policy[guide[1]] })
    }
    return plot(title, unit, bandsOf(policy), lines)
  }

  if (extent === "brief") return [sideBySide(`Successes: ${view.scenario}`, "perSecond", "succeeded")]
  return [
    ...view.courses.map(endings),
    sideBySide("Attempts sent", "perSecond", "sent", ["calls made", "calls"]),
    sideBySide("Retries and hedges sent", "perSecond", "retries"),
    sideBySide("Median latency of successes", "millis", "p50"),
    sideBySide("p99 latency of successes", "millis", "p99"),
    sideBySide("Attempts in flight", "count", "inFlight", ["bulkhead limit", "limit"]),
    sideBySide("Queued in the dependency", "count", "queued")
  ]
}
