import type { Comparison } from "./compare.ts"
import { notesOf } from "./notes.ts"
import { columns, rowsOf } from "./rows.ts"
import { counted } from "./units.ts"
import { verdictOf } from "./verdict.ts"

/** Names come from files, and a control character in one could rewrite the screen. */
export const printable = (text: string): string => text.replace(/\p{Cc}/gu, "\uFFFD")

/** To about the width of the table. */
const wrapped = (text: string) =>
  (printable(text).match(/\S.{0,110}(?=\s|$)|\S+/g) ?? []).map((line, index) => `  ${index === 0 ? "→" : " "} ${line}`)

const titleOf = ({ scenario, description, runs }: Comparison) =>
  printable(`${[scenario, description].filter(Boolean).join(": ")} (${counted(runs[0]?.result.calls ?? 0, "call")})`)

const tableOf = (policy: string, comparisons: ReadonlyArray<Comparison>): string => {
  const header = [printable(`Policy ${policy}`), ...columns.map(([heading]) => heading)]
  const sections = comparisons.map((comparison) => ({
    title: titleOf(comparison),
    findings: [...verdictOf(comparison).sentences, ...notesOf(comparison)].flatMap(wrapped),
    rows: rowsOf(comparison, comparisons.length === 1 ? "with phases" : "brief").map(({ label, part, cells }) => [
      `${part ? "    " : "  "}${printable(label)}`,
      ...cells
    ])
  }))
  const everyRow = [header, ...sections.flatMap(({ rows }) => rows)]
  const widths = header.map((_, column) => Math.max(...everyRow.map((row) => row[column]?.length ?? 0)))
  const line = (row: ReadonlyArray<string>) =>
    row.map((cell, column) => cell[column === 0 ? "padEnd" : "padStart"](widths[column] ?? 0)).join("  ")
  return [
    line(header),
    ...sections.flatMap(({ title, rows, findings }) => ["", title, ...rows.map(line), ...findings])
  ].join("\n")
}

export const renderTable = (comparisons: ReadonlyArray<Comparison>, summary: ReadonlyArray<string>): string => {
  const tables = [...Map.groupBy(comparisons, ({ policy }) => policy)].map(([policy, own]) => tableOf(policy, own))
  const key = columns.map(([heading, meaning]) => `${heading.padEnd(10)} ${meaning}`).join("\n")
  return [summary.map(printable).join("\n"), ...tables, key].join("\n\n")
}
