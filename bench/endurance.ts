// `npm run bench -- endurance` pushes 10 million calls through every pattern, with random failures, interruptions,
// reloads and a million distinct keys, under a memory cap. It fails unless the heap stays flat and nothing is left held.
// Time is virtual, so the calls and their results depend on the seed alone.
//   --calls N   --keys N   --seed TEXT
import { spawnSync } from "node:child_process"
import { parseArgs } from "node:util"
import { Effect, Random } from "effect"
import { VirtualTime } from "../src/simulator/internal/VirtualTime.ts"
import { heldBy } from "./endurance/held.ts"
import { makeSubjects, reloadAll } from "./endurance/subjects.ts"
import { makeTraffic } from "./endurance/traffic.ts"

const capMegabytes = 192
const stretches = 20
const callers = 400
const callsBetweenReloads = 20_000
/** The last quarter of the run may need this much more heap than the second. A leak of a byte a call is 5 MB. */
const allowedGrowthMegabytes = 2

const { values } = parseArgs({
  options: {
    calls: { type: "string", default: "10000000" },
    keys: { type: "string", default: "1000000" },
    seed: { type: "string", default: "1" }
  }
})

const mean = (numbers: ReadonlyArray<number>): number => numbers.reduce((sum, one) => sum + one) / numbers.length

const endure = Effect.fnUntraced(function* (collect: () => void) {
  const total = Number(values.calls)
  const subjects = yield* makeSubjects
  const traffic = yield* makeTraffic(subjects, total, Number(values.keys))
  const heaps: Array<number> = []
  const faults: Array<string> = []

  console.log("| Calls | Heap, MB |\n|-|-|")
  for (let stretch = 1; stretch <= stretches; stretch++) {
    const caller = Effect.gen(function* () {
      while (traffic.started < (total * stretch) / stretches) {
        yield* traffic.call()
      }
    })
    const reloads = Effect.gen(function* () {
      for (let due = traffic.started + callsBetweenReloads; ; yield* Effect.sleep(50)) {
        if (traffic.started < due) continue
        due += callsBetweenReloads
        yield* reloadAll(subjects)
      }
    })
    const load = Effect.replicateEffect(caller, callers, { concurrency: "unbounded", discard: true })
    yield* Effect.raceFirst(load, reloads)
    yield* Effect.sleep("1 second")
    faults.push(...subjects.flatMap(({ engine }) => heldBy(engine)), ...(yield* traffic.leftovers))
    collect()
    heaps.push(process.memoryUsage().heapUsed / 2 ** 20)
    console.log(`| ${traffic.started.toLocaleString("en")} | ${heaps.at(-1)?.toFixed(1)} |`)
  }

  const quarter = stretches / 4
  const growth = mean(heaps.slice(-quarter)) - mean(heaps.slice(quarter, 2 * quarter))
  if (growth > allowedGrowthMegabytes) faults.push("the heap grew")
  console.log(`\n${traffic.distinctKeys().toLocaleString("en")} distinct keys. Endings:`, traffic.endings)
  console.log(`Heap, last quarter less second: ${growth.toFixed(1)} MB, under a cap of ${capMegabytes} MB.`)
  console.log(faults.length === 0 ? "Nothing is held." : `FAILED:\n${[...new Set(faults)].join("\n")}`)
  return faults.length === 0 ? 0 : 1
}, Effect.scoped)

if (globalThis.gc === undefined) {
  const flags = [...process.execArgv, "--expose-gc", `--max-old-space-size=${capMegabytes}`]
  process.exitCode = spawnSync(process.execPath, [...flags, ...process.argv.slice(1)], { stdio: "inherit" }).status ?? 1
} else {
  const run = Random.withSeed(endure(globalThis.gc), values.seed)
  process.exitCode = await Effect.runPromise(new VirtualTime().run(run, Effect.void))
}
