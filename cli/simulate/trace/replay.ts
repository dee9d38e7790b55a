// Cuts a window from a trace, scales it, and puts it in the place of a scenario's steady load.
import * as Effect from "effect/Effect"
import { type Load, type RecordedCalls, type Scenario, Scenarios } from "../../../src/simulator/index.ts"
import { BadRequest } from "../BadRequest.ts"
import { amount, counted, span } from "../units.ts"
import type { Trace } from "./Trace.ts"
import { readMoment } from "./values.ts"

export interface ReplayOptions {
  /** A time after the trace's start, or a date and time. */
  readonly from: string | undefined
  readonly duration: string | undefined
  readonly scale: number | undefined
  /** The mean rate to scale to. */
  readonly rate: number | undefined
}

export interface Replay {
  readonly recorded: ReadonlyArray<RecordedCalls>
  readonly duration: number
  /** The mean, in calls a second. */
  readonly rate: number
  /** The mean of the recorded latencies, if there are any. A row's `slowdown` is its own, as a multiple of this. */
  readonly latency: number | undefined
  readonly summary: string
  readonly warnings: ReadonlyArray<string>
}

/** Copies of a request that came at one instant would be a burst that the trace never had. */
const copiesSpread = 1000

/** A log rounds a quick answer to 0, and simulated work must take some time. */
const shortestLatency = 0.1

const millisIn = (flag: string, text: string): number => {
  const millis = Scenarios.toMillis(text)
  if (millis !== undefined && Number.isFinite(millis)) return millis
  throw new Error(`${flag} ${text} must be a time with its unit, as in 90s or 2h`)
}

const offsetOf = (from: string, { start, path }: Trace): number => {
  if (!/^\d{4}-/.test(from)) return millisIn("--from", from)
  if (start === undefined)
    throw new Error(`the dates of ${path} are not known, so give --from as a time after its start, as in 2h`)
  const [millis] = readMoment(from).millis
  if (Number.isNaN(millis)) throw new Error(`--from ${from} is not a date and time, such as 2024-01-31T14:00`)
  return millis - start
}

const dateOf = (millis: number) => new Date(millis).toISOString().slice(0, 19).replace("T", " ")

const cut = (trace: Trace, options: ReplayOptions): Replay => {
  const { path, resolution, start } = trace
  const last = trace.rows.at(-1)?.at ?? 0
  const length = resolution > 0 ? last + resolution : (Math.floor(last / 1000) + 1) * 1000
  const from = options.from === undefined ? 0 : offsetOf(options.from, trace)
  const duration = options.duration === undefined ? length - from : millisIn("--duration", options.duration)
  const extent = `${path} lasts ${span(length)}${start === undefined ? "" : ` from ${dateOf(start)}`}`

  // Of an interval that the window cuts, the part inside counts.
  const shareOf = (at: number) =>
    resolution > 0
      ? Math.max(0, Math.min(at + resolution, from + duration) - Math.max(at, from)) / resolution
      : Number(at >= from && at < from + duration)
  const rows = trace.rows.filter(({ at, count }) => count * shareOf(at) > 0)
  const sums = { calls: 0, timed: 0, latency: 0 }
  for (const { at, count, latency } of rows) {
    sums.calls += count * shareOf(at)
    if (latency === undefined) continue
    sums.timed += count
    sums.latency += count * Math.max(shortestLatency, latency)
  }
  if (rows.length === 0) throw new Error(`no request was recorded in the time to replay: ${extent}`)

  if (options.rate !== undefined && options.scale !== undefined) throw new Error("give --scale or --rps, and not both")
  const scale = options.rate === undefined ? (options.scale ?? 1) : (options.rate * duration) / 1000 / sums.calls
  if (!(scale > 0)) throw new Error(`${options.rate === undefined ? "--scale" : "--rps"} must be above 0`)
  const mean = sums.timed > 0 ? sums.latency / sums.timed : undefined
  const spread = scale > 1 ? Math.max(resolution, copiesSpread) : resolution
  const recorded = rows.map(({ at, count, latency, tenant, key, cost }): RecordedCalls => {
    const begins = Math.max(0, at - from)
    const over = Math.min(at - from + spread, duration) - begins
    const slowdown = mean && latency !== undefined ? Math.max(shortestLatency, latency) / mean : undefined
    return { at: begins, count: count * shareOf(at) * scale, over, slowdown, tenant, key, cost }
  })

  const rate = (sums.calls * scale * 1000) / duration
  const since = start !== undefined ? ` from ${dateOf(start + from)}` : from > 0 ? `, starting ${span(from)} in` : ""
  const scaled = scale === 1 ? "" : `, scaled ${amount(scale)}×`
  return {
    recorded,
    duration,
    rate,
    latency: mean,
    summary: `${path}: ${counted(sums.calls, "request")} in ${span(duration)}${since}${scaled} (${trace.reading})`,
    warnings: [
      ...trace.warnings,
      ...(from < 0 || from + duration > length ? [`${extent}, so part of the run has no traffic`] : [])
    ]
  }
}

export const makeReplay = (trace: Trace, options: ReplayOptions): Effect.Effect<Replay, BadRequest> =>
  Effect.try({
    try: () => cut(trace, options),
    catch: (error) => new BadRequest({ message: (error as Error).message })
  })

/** The most calls that are under way at once, if they take `latency` on average and none waits. */
export const busiest = ({ recorded }: Replay, latency: number): number => {
  const spans = recorded.map(({ at, count = 1, over = 0, slowdown = 1 }) => {
    const length = Math.max(over, slowdown * latency)
    return { at, until: at + length, calls: (count * slowdown * latency) / length }
  })
  const ending = spans.toSorted((a, b) => a.until - b.until).values()
  let next = ending.next().value
  let [now, most] = [0, 0]
  for (const { at, calls } of spans) {
    for (; next && next.until <= at; next = ending.next().value) now -= next.calls
    now += calls
    most = Math.max(most, now)
  }
  return most
}

export const isSteady = ({ rate, from, until }: Load): boolean =>
  rate !== undefined && until === undefined && (from === undefined || Scenarios.toMillis(from) === 0)

/** Load that comes and goes is part of the trouble, and stays. So does whatever all the steady sources agree on. */
export const withReplay = (scenario: Scenario, { recorded, duration, latency }: Replay): Scenario => {
  const sources = [scenario.load ?? []].flat()
  const steady = sources.filter((source) => source && isSteady(source))
  const shared = Object.entries(steady[0] ?? {}).filter(
    ([field, value]) =>
      !["rate", "endRate", "arrivals"].includes(field) && steady.every((other) => other[field as keyof Load] === value)
  )
  const others = sources.filter((source) => !steady.includes(source))
  return {
    ...scenario,
    duration,
    dependency: latency === undefined ? scenario.dependency : { ...scenario.dependency, latency },
    // Named, so that its calls have a row apart from the others'.
    load: [{ ...(others.length > 0 && { name: "trace" }), ...Object.fromEntries(shared), recorded }, ...others]
  }
}
