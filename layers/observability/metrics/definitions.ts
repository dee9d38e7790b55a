/** What identifies a series, besides the prefix and the `name` label. */
export interface Identity {
  readonly metric: string
  readonly help: string
  readonly labels: Readonly<Record<string, string>>
}

/** How a gauge reads when several live policies have one name. */
export type Combine = (a: number, b: number) => number

/** One series, and how to get its value from a reading. While that is undefined, the series does not apply. */
export interface Definition<Reading> extends Identity {
  /** Undefined for a counter. */
  readonly combine: Combine | undefined
  readonly read: Read<Reading>
}

type Read<Reading> = (reading: Reading) => number | undefined

export const sum: Combine = (a, b) => a + b

/** One function for a single series, or a label's name and a function for each of its values. */
type Source<Reading> = Read<Reading> | readonly [label: string, Readonly<Record<string, Read<Reading>>>]

interface Definers<Reading> {
  counter(metric: string, help: string, source: Source<Reading>): Array<Definition<Reading>>
  gauge(metric: string, help: string, source: Source<Reading>, combine?: Combine): Array<Definition<Reading>>
}

export const definersFor = <Reading>(): Definers<Reading> => {
  const define = (metric: string, help: string, source: Source<Reading>, combine?: Combine) =>
    typeof source === "function"
      ? [{ metric, help, labels: {}, combine, read: source }]
      : Object.entries(source[1]).map(([value, read]) => ({
          metric,
          help,
          labels: { [source[0]]: value },
          combine,
          read
        }))
  return { counter: define, gauge: (metric, help, source, combine = sum) => define(metric, help, source, combine) }
}
