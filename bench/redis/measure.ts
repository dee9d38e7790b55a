// One contestant on one row, in a process of its own. It runs a round for each message, and answers with the result.
import type { Workload } from "../calls/contestant.ts"
import { rows } from "./contestants.ts"

const [url = "", index, name = ""] = process.argv.slice(2)
const row = rows[Number(index)]
const setup = row?.contestants[name]
if (row === undefined || setup === undefined) throw new Error(`No contestant ${name} in row ${index}`)

const calls = row.callers === 1 ? 200 : 5_000
const warmUpCalls = 30_000

const nanosPerCall = async (workload: Workload, millis: number): Promise<number> => {
  const start = performance.now()
  let made = 0
  for (; performance.now() - start < millis; made += calls) await workload(calls, row.callers)
  return ((performance.now() - start) * 1e6) / made
}

const { bare, guarded } = await setup(url)()
// By count and not by time, so that a slower contestant too has met every key, and has been compiled, before it is timed.
await guarded(warmUpCalls, row.callers)
process.on("disconnect", () => process.exit())
process.on("message", async (millis: number) => {
  const nanos = await nanosPerCall(guarded, millis)
  process.send?.(row.measure === "rate" ? 1e9 / nanos : nanos - (await nanosPerCall(bare, millis / 5)))
})
process.send?.("ready")
