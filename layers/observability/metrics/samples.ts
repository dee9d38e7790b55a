import { Adapter, type Pattern } from "../../../src/extend/index.ts"
import { shorten } from "../events/errors.ts"

/** What identifies a series, besides the prefix and the policy's name. */
export type Identity = Pick<Pattern.Metric<never>, "name" | "help" | "labels">

/** One series of a declared metric, as it stands now. */
export interface Sample extends Identity, Pick<Pattern.Metric<never>, "type" | "by" | "combine"> {
  /** Unique among a policy's samples. */
  readonly id: string
  /** The value of the label `by`. */
  readonly of: string | undefined
  readonly value: number
}

/** Each value of a label is a series for Prometheus to store, and a pattern may have thousands. */
const maxLabelValues = 100

/** Plain words need no redacting, and are nearly all that there is. */
const labelValue = (text: string): string => (/^\w{1,40}$/.test(text) ? text : shorten(Adapter.redact(text)))

const samplesOfMetric = (metric: Pattern.Metric<never, never>, read: ReturnType<typeof metric.read>): Array<Sample> => {
  const { type, name, help, labels, by = "kind", combine } = metric
  const id = labels ? `${name} ${Object.values(labels)}` : name
  const samples = new Map<string | undefined, Sample>()
  for (const [text, value] of typeof read === "object" ? Object.entries(read) : [[undefined, read] as const]) {
    if (samples.size === maxLabelValues) break
    if (typeof value !== "number" || Number.isNaN(value)) continue
    const of = text && labelValue(text)
    // Two values may differ only in their secrets.
    const twin = samples.get(of)
    const total = twin ? (combine?.(twin.value, value) ?? twin.value + value) : value
    const all = of === undefined ? labels : { ...labels, [by]: of }
    samples.set(of, {
      id: `${id} ${of}`,
      type,
      name,
      help,
      labels: all ?? {},
      by,
      of,
      value: total,
      ...(combine && { combine })
    })
  }
  return [...samples.values()]
}

/** A pattern of the user's that throws here loses its own series, and does not fail the whole collection. */
export const orUndefined = <A>(read: () => A): A | undefined => {
  try {
    return read()
  } catch {
    return undefined
  }
}

export const samplesOf = <Snapshot, Settings>(
  metrics: ReadonlyArray<Pattern.Metric<Snapshot, Settings>>,
  snapshot: Snapshot,
  settings?: Settings
): Array<Sample> =>
  metrics.flatMap(
    (metric) => orUndefined(() => samplesOfMetric(metric, metric.read(snapshot, settings as Settings))) ?? []
  )
