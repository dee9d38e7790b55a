import type { Comparison } from "./compare.ts"
import { columns, rowsOf } from "./rows.ts"

/** Names come from files, and a control character in one could rewrite the screen. */
export const printable = (text: string): string => text.replace(/\p{Cc}/gu, "\uFFFD")

const tableOf = (policy: string, comparisons: ReadonlyArray<Comparison>): string => {
  const header = [printable(`Policy ${policy}`), ...columns.map(([heading]) => heading)]
  const sections = comparisons.map((comparison) => ({
    title: [comparison.scenario, comparison.description].filter(Boolean).join(": "),
    rows: rowsOf(comparison, comparisons.length === 1 ? "with phases" : "brief").map(({ label, part, cells }) => [
      `${part ? "    " : "  "}${printable(label)}`,
      ...cells
    ])
  }))
  const everyRow = [header, ...sections.flatMap(({ rows }) => rows)]
  const widths = header.map((_, column) => Math.max(...everyRow.map((row) => row[column]?.length ?? 0)))
  const line = (row: ReadonlyArray<string>) =>
    row.map((cell, column) => cell[column === 0 ? "padEnd" : "padStart"](widths[column] ?? 0)).join("  ")
  return [line(header), ...sections.flatMap(({ title, rows }) => ["", title, ...rows.map(line)])].join("\n")
}

export const renderTable = (comparisons: ReadonlyArray<Comparison>, summary: string): string => {
  const tables = [...Map.groupBy(comparisons, ({ policy }) => policy)].map(([policy, own]) => tableOf(policy, own))
  const key = columns.map(([heading, meaning]) => `${heading.padEnd(10)} ${meaning}`).join("\n")
  return [printable(summary), ...tables, key].join("\n\n")
}
