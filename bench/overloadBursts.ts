// `npm run bench -- overloadBursts` draws a world of bursts, workers and lulls from each seed, and prints those in which a
// smaller share of calls succeeds under `Policy.adaptive` than under a bare timeout.
//   --seeds 1001-1300
import { parseArgs } from "node:util"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { drawBurstyWorld, runBurstyWorld } from "./overload/bursts.ts"
import { seedsIn } from "./overload/judging.ts"

const { values } = parseArgs({ options: { seeds: { type: "string", default: "1001-1300" } } })

/** In points of the share that succeeds. */
const allowed = { during: 4, after: 2 }
/** Fewer lost calls than this may be chance. */
const leastLost = 5

const seeds = seedsIn(values.seeds)
const harmed = new Set<number>()
for (const seed of seeds) {
  const world = drawBurstyWorld(seed)
  const [ours, bare] = await Effect.runPromise(
    Effect.all([runBurstyWorld(world, Policy.adaptive, seed), runBurstyWorld(world, {}, seed)])
  )
  for (const phase of ["during", "after"] as const) {
    const share = bare[phase].succeeded / bare[phase].calls - ours[phase].succeeded / ours[phase].calls
    const isHarmed = 100 * share > allowed[phase] && share * ours[phase].calls >= leastLost
    if (!isHarmed) continue
    harmed.add(seed)
    console.log(`Seed ${seed}: ${(100 * share).toFixed(1)} points below bare ${phase} ${JSON.stringify(world)}`)
  }
}
console.log(`\n${harmed.size} of ${seeds.length} worlds are harmed.`)
