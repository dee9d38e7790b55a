// What the server's middleware costs: requests a second over loopback, beside the same routes on a bare Effect server.
// Two handlers do next to nothing, which is the worst case for the ratio. The third computes for 0.25 ms.
import { fileURLToPath } from "node:url"
import { startCopy } from "../examples/lab/demo/copies.ts"
import { requestFor, saturate } from "./http/sockets.ts"
import type { Variant } from "./http/subject.ts"
import { median } from "./median.ts"

const rounds = 9
const roundMillis = 700
const connections = 50

const titles: Partial<Record<Variant, string>> = {
  bare: "HttpRouter.serve",
  stamped: "The same, setting one header to a new id",
  stampedWithQuota: "The same, and five fixed RateLimit headers",
  resilient: "ResilientServer.serve",
  limited: "The same, with a rate limit by address"
}

const script = fileURLToPath(new URL("http/subject.ts", import.meta.url))
const servers = await Promise.all(
  Object.entries(titles).map(async ([VARIANT, title]) => ({ title, ...(await startCopy(script, { VARIANT })) }))
)

const cpuMicros = async (url: string) => Number(await (await fetch(`${url}/cpu`)).text())

const measure = async (url: string, path: string) => {
  const before = await cpuMicros(url)
  const served = await saturate(url, requestFor(path), connections, roundMillis)
  return { perSecond: (served * 1000) / roundMillis, micros: ((await cpuMicros(url)) - before) / served }
}

console.log("| Handler | Server | Requests a second | Share of bare | CPU per request, µs |\n|-|-|-|-|-|")
for (const handler of ["at-once", "suspends", "works"]) {
  const path = `/${handler}/7`
  const runs = servers.map((server) => ({ ...server, results: [] as Array<{ perSecond: number; micros: number }> }))
  for (const { url } of runs) await saturate(url, requestFor(path), connections, 1_500)
  // In turns, so that drift in the machine's speed falls on all alike.
  for (let round = 0; round < rounds; round++) for (const run of runs) run.results.push(await measure(run.url, path))

  const rates = runs.map(({ results }) => median(results.map(({ perSecond }) => perSecond)))
  for (const [index, { title, results }] of runs.entries()) {
    const [rate = 0, bare = 0] = [rates[index], rates[0]]
    const micros = median(results.map(({ micros }) => micros))
    console.log(
      `| ${handler} | ${title} | ${rate.toFixed(0)} | ${((100 * rate) / bare).toFixed(0)}% | ${micros.toFixed(1)} |`
    )
  }
}

await Promise.all(servers.map(({ stop }) => stop()))
