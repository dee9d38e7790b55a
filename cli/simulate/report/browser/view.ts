// What the report's page is given to plot. Times are seconds.
import type { Contender } from "../../lineUps.ts"

export interface Span {
  readonly from: number
  readonly to: number
}

export type Flow = "calls" | "succeeded" | "refused" | "timedOut" | "failed" | "sent" | "retries"
export type Measure = Flow | "p50" | "p99" | "inFlight" | "totalLimit" | "queued" | "openBreakers"

/** One run over time: a column for each measure, with a value for each of the view's `times`. */
export interface Timeline extends Readonly<Record<Measure, ReadonlyArray<number | null>>> {
  readonly role: Contender["role"]
  readonly label: string
  readonly breaker: ReadonlyArray<Span & { readonly state: string }>
}

export interface View {
  /** Of the section that it is drawn in. */
  readonly id: string
  readonly seconds: number
  /** When each step starts. */
  readonly times: ReadonlyArray<number>
  /** Flows are rates, or with thin traffic, counts in a step of this length. */
  readonly countedPer: string | undefined
  /** Whether there are several clients or keys, so that no one breaker speaks for all. */
  readonly hasManyBreakers: boolean
  readonly trouble: ReadonlyArray<Span>
  readonly timelines: ReadonlyArray<Timeline>
}
