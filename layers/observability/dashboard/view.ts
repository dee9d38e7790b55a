import type { Band, ChartData, ChartOptions, Tone, Unit } from "../../charts/index.ts"

/** What the page asks for once a second. The server decides what is shown; the page only draws it. */
export interface View {
  /** Of the latest sample, in epoch milliseconds. */
  readonly time: number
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
  /** 0 when all is well. */
  readonly severity: number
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
  /** Recent traffic by outcome. */
  readonly shares: ReadonlyArray<readonly [Tone, number]>
}

export interface Detail extends Omit<Row, "shares"> {
  readonly kind: string
  /** What is happening to calls, in a sentence. */
  readonly explanation: string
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
