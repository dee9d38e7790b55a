// Times one contestant on one row, and prints its overhead in nanoseconds. Each gets a process of its own, so that no
// library's code is compiled for another's objects.

import { median } from "../median.ts"
import type { Workload } from "./contestant.ts"
import { tables } from "./rows.ts"

const [table = "", index, name = ""] = process.argv.slice(2)
const row = tables[table]?.[Number(index)]
const setup = row?.contestants[name]
if (row === undefined || setup === undefined) throw new Error(`No contestant ${name} in row ${index} of ${table}`)

const inFlight = row.inFlight ?? 1
const calls = Math.max(20_000, 2 * inFlight)
const warmUpRounds = 5
const rounds = inFlight > 1_000 ? 5 : 15

const nanosPerCall = async (workload: Workload): Promise<number> => {
  // Timers and collections that the last round left behind run here, and not in the next one.
  await new Promise((resolve) => setTimeout(resolve, 1))
  const start = process.hrtime.bigint()
  await workload(calls, inFlight)
  return Number(process.hrtime.bigint() - start) / calls
}

const { bare, guarded } = await setup()
const overheads: Array<number> = []
for (let round = -Math.min(warmUpRounds, 200_000 / calls); round < rounds; round++) {
  const baseline = row.refusal ? 0 : await nanosPerCall(bare)
  const overhead = (await nanosPerCall(guarded)) - baseline
  if (round >= 0) overheads.push(overhead)
}
process.stdout.write(String(median(overheads)), () => process.exit())
