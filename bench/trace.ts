// `simulate --traffic` on a million rows with a latency, a tenant and a cost each, through the lab's policy.
import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"

const rows = 1_000_000

const requests = Array.from({ length: rows }, (_, index) => ({
  time: new Date(Date.UTC(2024, 0) + index * 4).toISOString(),
  latency_ms: 10 + ((index * 37) % 80),
  tenant: `tenant-${index % 1000}`,
  cost: 1 + (index % 7)
}))

const formats = {
  csv: () => [Object.keys(requests[0] ?? {}), ...requests.map(Object.values)].map(String),
  jsonl: () => requests.map((request) => JSON.stringify(request))
}

const reportMemory = `data:text/javascript,process.on("exit", () => console.log(process.resourceUsage().maxRSS))`
const inProject = (path: string) => join(import.meta.dirname, "..", path)
const command = [inProject("cli/main.ts"), "simulate", inProject("examples/lab/policies.yml"), "--traffic"]

const folder = mkdtempSync(join(tmpdir(), "trace-"))
try {
  console.log("A million rows, replayed through a policy and its baseline. Goals: under 30 s, under 1 GB.\n")
  console.log("| Format | Time | Peak memory |\n|-|-|-|")
  for (const [format, lines] of Object.entries(formats)) {
    const path = join(folder, `trace.${format}`)
    writeFileSync(path, lines().join("\n"))
    const start = performance.now()
    const args = [...process.execArgv, "--import", reportMemory, ...command, path]
    const output = execFileSync(process.execPath, args, { encoding: "utf8", stdio: "pipe" })
    const seconds = (performance.now() - start) / 1000
    if (!output.includes(`(${rows.toLocaleString("en")} calls)`)) throw new Error(`Rows were lost:\n${output}`)
    const megabytes = Number(output.trim().split("\n").at(-1)) / 1024
    console.log(`| ${format} | ${seconds.toFixed(1)} s | ${megabytes.toFixed(0)} MB |`)
  }
} finally {
  rmSync(folder, { recursive: true })
}
