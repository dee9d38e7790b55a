import type { Band, ChartData, ChartOptions, Tone, Unit } from "../../charts/index.ts"
import type { Diagnosis } from "../health/Diagnosis.ts"

/** What the page asks for once a second. The server decides what is shown; the page only draws it. */
export interface View {
  /** By the server's clock, in epoch milliseconds. */
  readonly time: number
  /** It changes when the process restarts. */
  readonly startedAt: number
  /** How many need attention, of how many. These count those past `maxPolicies`, which have no row. */
  readonly troubled: number
  readonly total: number
  /** The policies whose breaker is forced. */
  readonly forced: ReadonlyArray<string>
  /** The sickest first. */
  readonly rows: ReadonlyArray<Row>
  /** The row that the page asked about, or else the first. */
  readonly detail: Detail | undefined
  /** The newest first. */
  readonly events: ReadonlyArray<EventLine>
}

export interface Status {
  readonly label: string
  readonly tone: Tone
}

export interface Fact {
  readonly label: string
  readonly value: number | null
  readonly unit: Unit
  readonly outOf?: number
}

export interface Row {
  readonly id: string
  readonly name: string
  readonly status: Status
  readonly facts: ReadonlyArray<Fact>
  /** What is wrong, if it needs attention. */
  readonly trouble: string | undefined
  /** Recent traffic by outcome. */
  readonly shares: ReadonlyArray<readonly [Tone, number]>
}

/** The present figures of one pattern, as it declares them. */
export interface PatternFigures {
  readonly pattern: string
  /** Whether it stands unfolded above the plots. */
  readonly prominent: boolean
  readonly facts: ReadonlyArray<Fact>
  /** One for each label, such as `target`, with a row for each of its values. */
  readonly tables: ReadonlyArray<{
    readonly by: string
    readonly columns: ReadonlyArray<Omit<Fact, "value">>
    readonly rows: ReadonlyArray<{ readonly of: string; readonly values: ReadonlyArray<number | null> }>
  }>
}

export interface Detail extends Omit<Row, "shares" | "trouble"> {
  readonly kind: string
  readonly health: Diagnosis
  readonly hasBreaker: boolean
  readonly patterns: ReadonlyArray<PatternFigures>
  readonly times: ChartData["times"]
  readonly span: readonly [number, number]
  readonly states: ReadonlyArray<Omit<Band, "tone" | "label"> & { readonly state: string }>
  readonly charts: ReadonlyArray<Omit<ChartOptions, "time"> & Pick<ChartData, "values">>
}

export interface EventLine {
  readonly time: number
  readonly name: string
  readonly key: string | undefined
  readonly label: string
  readonly tone: Tone
  readonly text: string
  readonly count: number
}
