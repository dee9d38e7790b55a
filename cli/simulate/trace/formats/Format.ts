import { limits } from "../Trace.ts"

/** The text of a row's cell, by the column's name. */
export type Cells = (column: string) => string | undefined

export interface Format {
  readonly name: string
  readonly columns: ReadonlyArray<string>
  /** Whether `1.234` can only be a fraction. In a spreadsheet's export it may be a thousand and more. */
  readonly hasDecimalPoint: boolean
  /** Gives each line that is not blank. `cells` is `undefined` for one that is not in this format. */
  readonly read: (text: AsyncIterable<string>, onRow: (cells: Cells | undefined, line: number) => void) => Promise<void>
}

/** Recognises a format by the start of a file. */
export type Detect = (head: string) => Format | undefined

export const linesOf = (text: string): Array<string> => text.split(text.includes("\n") ? "\n" : "\r")

/** The reader of a format that has a row on each line. */
export const byLine =
  (parse: (line: string) => Cells | "comment" | undefined): Format["read"] =>
  async (text, onRow) => {
    let number = 0
    let unfinished = ""
    const take = (written: string) => {
      number++
      const line = written.trim()
      const cells = line === "" ? "comment" : parse(line)
      if (cells !== "comment") onRow(cells, number)
    }
    for await (const chunk of text) {
      const lines = linesOf(unfinished + chunk)
      unfinished = lines.pop() ?? ""
      for (const line of lines) take(line)
      if (unfinished.length > limits.lineLength) throw new Error(`line ${number + 1} is longer than the limit of 1 MiB`)
    }
    take(unfinished)
  }
