// `npm run bench` prints the overhead per call beside the peers'. `npm run bench -- wide` does so for every pattern and
// way of calling. Any other name runs that script in this folder.
import { execFileSync } from "node:child_process"
import { cpus } from "node:os"
import { fileURLToPath } from "node:url"
import { type Row, tables } from "./calls/rows.ts"

const [name = "core", ...rest] = process.argv.slice(2)
const node = (script: string, args: ReadonlyArray<string>): ReadonlyArray<string> => [
  ...process.execArgv,
  fileURLToPath(new URL(script, import.meta.url)),
  ...args
]

const measure = (index: number, contestant: string): number =>
  Number(execFileSync(process.execPath, node("calls/measure.ts", [name, String(index), contestant])))

const whole = (nanos: number): string => Math.round(nanos).toLocaleString("en")

const printTable = (rows: ReadonlyArray<Row>): void => {
  const peers = [...new Set(rows.flatMap((row) => Object.keys(row.contestants)))].filter((peer) => peer !== "ours")
  console.log(`Node ${process.versions.node}, ${process.arch}, ${cpus().length} cores`)
  console.log("Overhead per call in ns: the median round. In brackets, the peer's as a multiple of ours.\n")
  console.log(`| | effect-resilience | ${peers.join(" | ")} |\n|-|-|${"-|".repeat(peers.length)}`)
  for (const [index, row] of rows.entries()) {
    if (!row.title.includes(rest[0] ?? "")) continue
    const ours = measure(index, "ours")
    const cells = peers.map((peer) => {
      if (!(peer in row.contestants)) return ""
      const theirs = measure(index, peer)
      return `${whole(theirs)} (${(theirs / ours).toFixed(1)}×)`
    })
    console.log(`| ${row.title} | ${whole(ours)} | ${cells.join(" | ")} |`)
  }
}

const rows = tables[name]
if (rows) printTable(rows)
else execFileSync(process.execPath, node(`${name}.ts`, rest), { stdio: "inherit" })
