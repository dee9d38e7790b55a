// Calls a second with a policy on the client and the guard on the server, beside bare RPC, over loopback. The handler does
// nothing, which is the worst case for the ratio. Rounds alternate, so that a change in the machine's speed falls on both.
import { type ChildProcess, fork } from "node:child_process"
import { once } from "node:events"
import { median } from "./median.ts"
import { inFlight, type Protocol, type Variant } from "./rpc/peer.ts"

const warmUpMillis = 4_000
const roundMillis = 1_000
const rounds = 7

// V8 shrinks the heap and drops the compiled code of a process that idles, as each does while the others warm up.
const execArgv = [...process.execArgv, "--no-memory-reducer"]

const start = async (...args: ReadonlyArray<string>) => {
  const child = fork(new URL("rpc/peer.ts", import.meta.url), args, { execArgv })
  return { child, said: String((await once(child, "message"))[0]) }
}

const perSecond = async (caller: ChildProcess, millis: number): Promise<number> => {
  caller.send(millis)
  return (await once(caller, "message"))[0]
}

const startPair = async (protocol: Protocol, variant: Variant) => {
  const server = await start(protocol, variant)
  const caller = await start(protocol, variant, server.said)
  await perSecond(caller.child, warmUpMillis)
  return { server: server.child, caller: caller.child, rates: [] as Array<number> }
}

console.log(`${inFlight} calls in flight: calls a second, the median of ${rounds} rounds.\n`)
console.log("| Protocol | Bare | Protected |\n|-|-|-|")
for (const protocol of ["http", "websocket"] as const) {
  const pairs = [await startPair(protocol, "bare"), await startPair(protocol, "protected")]
  for (let round = 0; round < rounds; round++) {
    for (const { caller, rates } of pairs) rates.push(await perSecond(caller, roundMillis))
  }
  for (const child of pairs.flatMap(({ caller, server }) => [caller, server])) child.disconnect()
  const [bare = 0, ours = 0] = pairs.map(({ rates }) => median(rates))
  console.log(`| ${protocol} | ${bare.toFixed(0)} | ${ours.toFixed(0)} (${((100 * ours) / bare).toFixed(0)}%) |`)
}
