import type { BreakerState } from "../../../src/Events.ts"
import type { Series, Unit } from "../../charts/index.ts"
import type { Fact, PatternFigures } from "./view.ts"

/** Two readings, and the time between them. */
export interface Interval<Reading> {
  readonly now: Reading
  readonly before: Reading
  readonly seconds: number
}

export type Measure<Reading> = (interval: Interval<Reading>) => number | undefined

/** One line or area of a plot. It is left out while it has never had a value. */
export interface Trace<Reading> extends Series {
  readonly measure: Measure<Reading>
  /** Left out while it has always been zero. */
  readonly rare?: boolean
}

export interface Plot<Reading> {
  readonly title: string
  readonly unit: Unit
  readonly traces: ReadonlyArray<Trace<Reading>>
}

/** How one kind of thing is shown. The areas of the first plot also make the bar in the list. */
export interface Panel<Reading> {
  readonly kind: (reading: Reading) => string
  readonly plots: (reading: Reading) => ReadonlyArray<Plot<Reading>>
  /** Is given the last few seconds. The first two also stand in the list. */
  readonly facts: (interval: Interval<Reading>) => ReadonlyArray<ReadonlyArray<Fact>>
  readonly patterns?: (reading: Reading) => ReadonlyArray<PatternFigures>
  readonly state?: (reading: Reading) => BreakerState | undefined
}

/** How fast a counter is growing. */
export const rate =
  <Reading>(count: (reading: Reading) => number | undefined): Measure<Reading> =>
  ({ now, before, seconds }) => {
    const total = count(now)
    return total === undefined ? undefined : Math.max(0, total - (count(before) ?? 0)) / seconds
  }

/** No fact where there is no such thing to measure. */
export const fact = (label: string, value: number | null | undefined, unit: Unit, outOf?: number): Array<Fact> =>
  value === undefined ? [] : [{ label, value, unit, ...(outOf !== undefined && { outOf }) }]
