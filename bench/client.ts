// Requests a second through the full client policy, beside the bare client, for each transport. This process is the
// server, on loopback. Rounds alternate, so that a change in the machine's speed falls on all alike.
import { type ChildProcess, fork } from "node:child_process"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { clients, inFlight, transports } from "./http/caller.ts"
import { median } from "./median.ts"

const warmUpMillis = 4_000
const roundMillis = 1_000
const rounds = 7

const server = createServer((_, response) => response.setHeader("content-type", "application/json").end('{"score":42}'))
// A contestant's connections are idle while the others have their turns.
server.keepAliveTimeout = 60_000
await once(server.listen(0, "127.0.0.1"), "listening")
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/score`

const perSecond = async (caller: ChildProcess, millis: number): Promise<number> => {
  caller.send(millis)
  return (await once(caller, "message"))[0]
}

// V8 shrinks the heap and drops the compiled code of a process that idles, as each does while the others warm up.
const execArgv = [...process.execArgv, "--no-memory-reducer"]

const start = async (transport: string, name: string): Promise<ChildProcess> => {
  const caller = fork(new URL("http/caller.ts", import.meta.url), [transport, name, url], { execArgv })
  await once(caller, "message")
  await perSecond(caller, warmUpMillis)
  return caller
}

console.log(`${inFlight} GETs in flight, each read as JSON: requests a second, the median of ${rounds} rounds.\n`)
console.log(`| Transport | ${Object.keys(clients).join(" | ")} |\n|-|-|-|-|`)
for (const transport of Object.keys(transports).filter((name) => name.includes(process.argv[2] ?? ""))) {
  const runs: Array<{ caller: ChildProcess; rates: Array<number> }> = []
  for (const name of Object.keys(clients)) runs.push({ caller: await start(transport, name), rates: [] })
  for (let round = 0; round < rounds; round++) {
    for (const { caller, rates } of runs) rates.push(await perSecond(caller, roundMillis))
  }
  for (const { caller } of runs) caller.disconnect()
  const [bare = 0, ...ours] = runs.map(({ rates }) => median(rates))
  const cells = ours.map((rate) => `${rate.toFixed(0)} (${((100 * rate) / bare).toFixed(0)}%)`)
  console.log(`| ${transport} | ${bare.toFixed(0)} | ${cells.join(" | ")} |`)
}
server.close()
