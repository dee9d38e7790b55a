// From a file to a trace: recognises the format, chooses the columns, and puts the rows in order.
import * as Effect from "effect/Effect"
import { BadRequest } from "../BadRequest.ts"
import { counted, span } from "../units.ts"
import { type DateOrder, NumberColumn, TextColumn, TimeColumn } from "./Column.ts"
import { type Choices, chooseColumns, describeChoices, type Role, unusedOf } from "./columns.ts"
import { accessLogs } from "./formats/accessLogs.ts"
import { csv } from "./formats/csv.ts"
import type { Cells, Format } from "./formats/Format.ts"
import { jsonLines } from "./formats/jsonLines.ts"
import { intervalOf } from "./intervals.ts"
import { limits, type Trace, type TraceRow } from "./Trace.ts"
import { withText } from "./text.ts"
import { isReadable, isValue, readNumber } from "./values.ts"

export interface ReadOptions {
  /** Each is `ROLE=NAME`, as `--column` takes it. */
  readonly columns: ReadonlyArray<string>
  readonly dates: DateOrder | undefined
}

const formatOf = (head: string): Format => {
  // CSV is last, since any text is a table of one column.
  for (const detect of [jsonLines, ...accessLogs, csv]) {
    const format = detect(head)
    if (format) return format
  }
  throw new Error("has no rows of CSV, of JSON Lines or of a known access log")
}

const textOf = (cells: Cells, columns: ReadonlyArray<string>) =>
  columns.length === 1 ? (cells(columns[0] as string) ?? "") : columns.map(cells).join(" ").trim()

/** The sum of a role's columns in each row. It is `undefined` where all are blank. */
const numbersFor = (role: Role, choices: Choices, format: Format) => {
  const { columns = [], unit } = choices[role] ?? {}
  const parts = columns.map((name) => ({ name, column: new NumberColumn(role, name, unit) }))
  return {
    blanks: () =>
      parts.flatMap(({ name, column: { blanks } }) =>
        blanks > 0 ? `column ${name} has no value in ${counted(blanks, "row")}` : []
      ),
    add: (cells: Cells, line: number) => {
      for (const { name, column } of parts) column.add(cells(name) ?? "", line)
    },
    resolve: () => {
      const lists = parts.map(({ column }) => column.resolve(format.hasDecimalPoint))
      return (row: number) =>
        lists.reduce<number | undefined>(
          (sum, list) => (Number.isNaN(list[row]) ? sum : (sum ?? 0) + (list[row] ?? 0)),
          undefined
        )
    }
  }
}

const textsFor = (role: Role, choices: Choices) => {
  const { columns = [] } = choices[role] ?? {}
  const column = new TextColumn()
  return { values: column.values, add: (cells: Cells) => columns.length > 0 && column.add(textOf(cells, columns)) }
}

const compareText = (a = "", b = "") => (a < b ? -1 : a > b ? 1 : 0)

/** Ties are broken too, so that the order of the file makes no difference. */
const inOrder = (a: TraceRow, b: TraceRow) =>
  a.at - b.at ||
  a.count - b.count ||
  (a.latency ?? -1) - (b.latency ?? -1) ||
  (a.cost ?? -1) - (b.cost ?? -1) ||
  compareText(a.tenant, b.tenant) ||
  compareText(a.key, b.key)

const read = async (
  path: string,
  format: Format,
  text: AsyncIterable<string>,
  options: ReadOptions
): Promise<Trace> => {
  const choices = chooseColumns(format.columns, options.columns)
  const time = new TimeColumn(choices.time)
  const numbers = (["count", "rate", "latency", "cost"] as const).map((role) => numbersFor(role, choices, format))
  const [tenants, keys] = [textsFor("tenant", choices), textsFor("key", choices)]
  const others = [...numbers, tenants, keys]
  const skipped = { count: 0, first: 0 }
  let spareNumber: string | undefined
  let size = 0

  await format.read(text, (cells, line) => {
    const written = cells ? textOf(cells, choices.time.columns) : ""
    // Such as a total, a header again, or a server's own message among its requests.
    if (cells === undefined || !(/^\d/.test(written) || isValue(written))) {
      if (skipped.count++ === 0) skipped.first = line
      return
    }
    if (++size > limits.rows) throw new Error(`has more than the limit of ${counted(limits.rows, "row")}; cut it first`)
    if (size === 1 && !format.name.endsWith(" log")) {
      spareNumber = unusedOf(format.columns, choices).find((column) => isReadable(readNumber(cells(column) ?? "")))
    }
    time.add(written, line)
    for (const column of others) column.add(cells, line)
  })
  if (size === 0) throw new Error(`has no time in column ${choices.time.columns.join("+")}`)

  const { times, hasDates } = time.resolve(format.hasDecimalPoint, options.dates)
  const start = times.reduce((least, each) => Math.min(least, each))
  // To the microsecond, which is as much as a number can hold of an epoch time.
  const offsets = Float64Array.from(times, (each) => Math.round((each - start) * 1000) / 1000)
  const interval = intervalOf(offsets.toSorted(), choices, spareNumber)
  const [count, rate, latency, cost] = numbers.map((column) => column.resolve())
  const rows = Array.from(
    offsets,
    (at, row): TraceRow => ({
      at,
      count: interval === undefined ? 1 : (count?.(row) ?? ((rate?.(row) ?? 0) * interval) / 1000),
      latency: latency?.(row),
      cost: cost?.(row),
      tenant: tenants.values[row],
      key: keys.values[row]
    })
  )
  const warnings = [
    ...(skipped.count > 0
      ? [`left out ${counted(skipped.count, "line")} with no readable time, from line ${skipped.first}`]
      : []),
    ...numbers.flatMap(({ blanks }) => blanks())
  ]
  const kind = interval === undefined ? "a row for each request" : `a count for each ${span(interval)}`
  return {
    path,
    rows: rows.sort(inOrder),
    resolution: interval ?? time.precision,
    start: hasDates ? start : undefined,
    reading: `${format.name}, ${kind}: ${describeChoices(format.columns, choices)}`,
    warnings: warnings.map((warning) => `${path}: ${warning}`)
  }
}

export const readTrace = (path: string, options: ReadOptions): Effect.Effect<Trace, BadRequest> =>
  Effect.tryPromise({
    try: () => withText(path, (head, text) => read(path, formatOf(head), text, options)),
    catch: (error) => new BadRequest({ message: `--traffic ${path}: ${(error as Error).message}` })
  })
