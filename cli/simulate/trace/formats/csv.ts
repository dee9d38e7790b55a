import { pipeline } from "node:stream/promises"
import { type Options, parse } from "csv-parse"
import { parse as parseAll } from "csv-parse/sync"
import { limits } from "../Trace.ts"
import { isValue, millisPer } from "../values.ts"
import type { Detect } from "./Format.ts"

const delimiters = [",", ";", "\t", "|"]

/** Room for a title and notes above the header. */
const sampledLines = 100

const optionsFor = (delimiter: string): Options => ({
  delimiter,
  record_delimiter: ["\r\n", "\n", "\r"],
  relax_column_count: true,
  relax_quotes: true,
  ltrim: true,
  max_record_size: limits.lineLength
})

type Row = ReadonlyArray<string>

/** Spreadsheets pad rows with empty cells. */
const widthOf = (row: Row) => row.findLastIndex((cell) => cell.trim() !== "") + 1

const hasValue = (row: Row) => row.some((cell) => isValue(cell.trim()))

/** As in a row of units under the header. */
const isUnitOrBlank = (cell: string) =>
  /^([^\p{L}\d]*|[([].*[)\]])$/u.test(cell.trim()) || millisPer(cell.trim()) !== undefined

/** Finds the table among the title and notes: the longest run of rows with values. Its header is the row above. */
const layoutOf = (head: string, delimiter: string) => {
  const rows: Array<Row> = parseAll(head, { ...optionsFor(delimiter), to: sampledLines, skip_records_with_error: true })
  let run = { header: [] as Row, start: 0, data: [] as Array<Row> }
  let longest = run
  for (const [index, row] of rows.entries()) {
    if (hasValue(row)) run.data.push(row)
    // A narrower row is a note, and the same header again does not start another table.
    else if (
      !(run.header.length > 0 && row.every(isUnitOrBlank)) &&
      widthOf(row) >= widthOf(run.header) &&
      String(row) !== String(run.header)
    ) {
      run = { header: row, start: index + 1, data: [] }
    }
    if (run.data.length >= longest.data.length && run.data.length > 0) longest = run
  }
  const width = widthOf(longest.header) || Math.max(0, ...longest.data.map(widthOf))
  const fitting = longest.data.filter((row) => widthOf(row) <= width).length
  return { ...longest, delimiter, width, score: fitting * Math.min(width, 2) + (fitting > 0 ? width / 1000 : 0) }
}

/** With any usual separator. A column with no heading is known by its number, from 1. */
export const csv: Detect = (head) => {
  const [layout] = delimiters.map((delimiter) => layoutOf(head, delimiter)).sort((a, b) => b.score - a.score)
  if (layout === undefined || layout.data.length === 0) return undefined
  const { header, start, delimiter, width } = layout
  const columns = Array.from({ length: width }, (_, index) => header[index]?.trim() || String(index + 1))
  return {
    name: "CSV",
    columns,
    hasDecimalPoint: delimiter !== ";",
    read: (text, onRow) =>
      pipeline(text, parse(optionsFor(delimiter)), async (rows: AsyncIterable<Row>) => {
        let line = 0
        for await (const row of rows) {
          const cells = widthOf(row)
          if (++line <= start && hasValue(row)) onRow(undefined, line)
          if (line <= start || cells === 0) continue
          if (cells > Math.max(width, header.length)) {
            throw new Error(
              `line ${line} has ${cells} cells, and the header has ${width}; quote a cell that holds "${delimiter}"`
            )
          }
          onRow((column) => row[columns.indexOf(column)]?.trim(), line)
        }
      })
  }
}
