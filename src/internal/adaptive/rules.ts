// The constants, modes and inferences of the adaptive limit. docs/overload.md explains the method; here are its terms:
// - the baseline is the latency with no queue at the dependency, and inflation is the latency as a multiple of it;
// - the knee is throughput × baseline: by Little's law, the concurrency beyond which calls only queue.

/** When calm, the dependency may become this many times slower without being suspected of congestion. */
export const tolerance = 5
/** Under congestion the limit is this multiple of the knee: enough of a queue to keep every worker busy. */
export const gain = 1.4
/** A measurement runs at this multiple of the knee, where nothing should queue. */
export const dip = 0.7
/** Inflations: none to speak of, clearly some, and too much to wait for the end of a round. */
export const normal = 1.15
export const raised = 2
export const alarming = 3
/** A success this many times quicker than the baseline is another kind of call. */
export const quickness = 20
/** Differences below a millisecond are the platform's noise, not a queue. */
export const leastLatency = 1
export const maxMeasurements = 4
/** The first so many latencies make the baseline between them. After that, calm rounds can only lower it. */
export const settlingSamples = 80
/** The time between routine measurements: so many baselines, and at least so many times as long as one takes. */
export const rest = { baselines: 50, measurements: 15 }

export type Point = { readonly concurrency: number; readonly latency: number }
/** `lightest` is the round with least concurrency since the latency rose, and `atLimit` the last, if it was at the limit. */
export type Calm = { readonly _tag: "Calm"; lightest?: Point | undefined; atLimit?: Point | undefined }
export type Limiting = {
  readonly _tag: "Limiting"
  readonly measuredLimit: number
  readonly measureAt: number
  limitedAt: number
  normalRounds: number
  /** The throughput of the last round. */
  rate?: number
}
export type Measuring = {
  readonly _tag: "Measuring"
  /** A routine measurement cannot raise the baseline by much: other clients may be keeping the queue full during our dip. */
  readonly cause: "Routine" | "Doubt" | "Latency"
  /** The limit and the throughput before the dip. */
  readonly limitBefore: number
  rate: number
  /** The previous measurement in this dip. */
  last?: Point
  measurements: number
}

export const clamp = (value: number, low: number, high: number): number => Math.min(high, Math.max(low, value))

/** A queue makes latency rise in step with concurrency, and slowness not at all. The line is drawn halfway. */
export const roseInStep = (from: Point, to: Point): boolean =>
  to.latency / from.latency > Math.sqrt(to.concurrency / from.concurrency)

export type Finding = "Unchanged" | "Changed" | "Inconclusive" | "PerhapsSlower" | "StillQueued"

/** What a measurement says of the baseline. A new one is believed once two measurements agree. */
export const findingOf = (
  { cause, last }: Measuring,
  now: Point,
  baseline: number,
  limited: boolean,
  noise: number
): Finding => {
  const band = Math.exp(clamp(2 * noise, 0.15, 0.5))
  if (now.latency < band * baseline && now.latency * band > baseline) return "Unchanged"
  if (cause === "Routine" && now.latency > baseline) return "Inconclusive"
  if (!limited) return "Changed"
  if (last === undefined) return now.latency > baseline ? "PerhapsSlower" : "StillQueued"
  const rose = now.latency > band * last.latency && roseInStep(last, now)
  if (!rose && now.latency * band > last.latency) return "Changed"
  return now.latency > baseline && !(rose && last.latency > baseline) ? "PerhapsSlower" : "StillQueued"
}
