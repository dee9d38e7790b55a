// Plots and figures for any pattern, from the metrics that it declares. Units follow Prometheus's naming.
import * as Arr from "effect/Array"
import type { Tone, Unit } from "../../charts/index.ts"
import { spaced } from "../events/describe.ts"
import type { Sample } from "../metrics/samples.ts"
import type { PatternSamples } from "../watch/PolicyWatch.ts"
import { type Measure, type Plot, rate } from "./Panel.ts"
import type { PatternFigures } from "./view.ts"

export interface Declared {
  readonly declared: ReadonlyArray<PatternSamples>
  /** By the sample's id. */
  readonly values: ReadonlyMap<string, number>
}

/** A plot with more lines than this cannot be read. The table has the rest. */
const tones: ReadonlyArray<Tone> = ["blue", "green", "amber", "purple", "teal", "red", "grey"]
const maxPlots = 6

const sentenceCase = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1)

const unitOf = ({ name }: Sample): readonly [Unit, scale: number] =>
  /_seconds(?:_total)?$/.test(name) ? ["millis", 1000] : [name.endsWith("_ratio") ? "fraction" : "count", 1]

const labelOf = ({ name, labels, by, of }: Sample, pattern: string): string => {
  const own = name.replace(/(?:_seconds|_ratio)?(?:_total)?$/, "").split("_")
  // The heading has said the pattern's name already, and the row the label's.
  const isRepeat = (word: string) => word === by || word.startsWith(pattern.toLowerCase())
  const start = own.findIndex((word) => !isRepeat(word))
  const fixed = Object.entries(labels ?? {}).flatMap(([label, value]) =>
    label === by && of !== undefined ? [] : spaced(value)
  )
  return sentenceCase([own.slice(Math.max(0, start)).join(" "), ...fixed].join(", "))
}

const groupsOf = (samples: ReadonlyArray<Sample>, keyOf: (sample: Sample) => string) =>
  Object.values(Arr.groupBy(samples, (sample) => `_${keyOf(sample)}`))

/** Those with a line for each target, or the like, come first. */
export const plotsOf = ({ pattern, samples }: PatternSamples): Array<Plot<Declared>> =>
  groupsOf(samples, (sample) => labelOf(sample, pattern))
    .sort((a, b) => b.length - a.length)
    .slice(0, maxPlots)
    .map((series) => {
      const [first] = series
      const [unit, scale] = first.type === "counter" ? (["perSecond", 1] as const) : unitOf(first)
      const measureOf = ({ id }: Sample): Measure<Declared> =>
        first.type === "counter"
          ? rate(({ values }) => values.get(id))
          : ({ now }) => (now.values.get(id) ?? Number.NaN) * scale
      const label = labelOf(first, pattern)
      return {
        title: `${sentenceCase(spaced(pattern))}: ${label.toLowerCase()}`,
        unit,
        traces: Arr.zipWith(series, tones, (sample, tone) => ({
          label: sample.of ?? label,
          tone,
          measure: measureOf(sample)
        }))
      }
    })

export const figuresOf = ({ pattern, samples }: PatternSamples, prominent: boolean): PatternFigures => {
  const columnOf = (sample: Sample) => ({ label: labelOf(sample, pattern), unit: unitOf(sample)[0] })
  const scaled = (sample: Sample) => sample.value * unitOf(sample)[1]
  const labelled = samples.filter(({ of }) => of !== undefined)
  return {
    pattern: sentenceCase(spaced(pattern)),
    prominent,
    facts: samples.flatMap((sample) => (sample.of === undefined ? { ...columnOf(sample), value: scaled(sample) } : [])),
    tables: groupsOf(labelled, ({ by }) => by ?? "").map((table) => {
      const columns = groupsOf(table, (sample) => labelOf(sample, pattern))
      return {
        by: sentenceCase(spaced(table[0].by ?? "")),
        columns: columns.map(([first]) => columnOf(first)),
        rows: [...new Set(table.map(({ of }) => of ?? ""))].map((of) => ({
          of,
          values: columns.map((column) => column.filter((sample) => sample.of === of).map(scaled)[0] ?? null)
        }))
      }
    })
  }
}
