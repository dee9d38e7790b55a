import type { RecordedCalls } from "../../../src/simulator/index.ts"

/** One request, or the requests of one interval. Times are milliseconds. */
export interface TraceRow extends Pick<RecordedCalls, "tenant" | "key" | "cost"> {
  /** Since the first row. */
  readonly at: number
  readonly count: number
  readonly latency: number | undefined
}

/** Recorded traffic, whichever format it came in. */
export interface Trace {
  readonly path: string
  /** In order of time. */
  readonly rows: ReadonlyArray<TraceRow>
  /** A row's requests came within this long of its time: the interval of a count, or the precision of the clock. */
  readonly resolution: number
  /** The first row's time since the epoch, if the file gives dates. */
  readonly start: number | undefined
  /** How the file was understood, for its owner to check. */
  readonly reading: string
  readonly warnings: ReadonlyArray<string>
}

/** Rows are kept in memory to be sorted. The text is streamed, so its limit bounds only the wait. */
export const limits = { rows: 2_000_000, characters: 1024 ** 3, lineLength: 1024 ** 2 } as const
