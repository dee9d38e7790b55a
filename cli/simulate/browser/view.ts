// What the report's page is given. Times are seconds.
import type { Contender } from "../lineUps.ts"
import type { Row } from "../rows.ts"

export interface Span {
  readonly from: number
  readonly to: number
}

export type Rate = "calls" | "succeeded" | "refused" | "timedOut" | "failed" | "sent" | "retries"
export type Measure = Rate | "p50" | "p99" | "inFlight" | "limit" | "queued"

/** One run over time: a column for each measure, with a value for each of the view's `times`. */
export interface Course extends Readonly<Record<Measure, ReadonlyArray<number | null>>> {
  readonly role: Contender["role"]
  readonly label: string
  readonly breaker: ReadonlyArray<Span & { readonly state: string }>
}

export interface View {
  readonly policy: string
  readonly scenario: string
  readonly description: string
  readonly brief: ReadonlyArray<Row>
  readonly detailed: ReadonlyArray<Row>
  readonly seconds: number
  readonly times: ReadonlyArray<number>
  readonly trouble: ReadonlyArray<Span>
  readonly courses: ReadonlyArray<Course>
}

export interface ReportData {
  readonly summary: string
  readonly columns: ReadonlyArray<readonly [heading: string, meaning: string]>
  readonly views: ReadonlyArray<View>
}
