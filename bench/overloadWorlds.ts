// `npm run bench -- overloadWorlds` draws a world from each seed, and runs it under `Policy.adaptive` and under a bare
// timeout. It prints the mean goodput for each kind of trouble, and every world that misses a goal.
//   --seeds 1001-1300   --show (prints each world as JSON)
import { parseArgs } from "node:util"
import { Effect } from "effect"
import { judgeWorld } from "./overload/harm.ts"
import { isMiss, seedsIn } from "./overload/judging.ts"
import { drawWorld } from "./overload/worlds.ts"

const { values } = parseArgs({
  options: { seeds: { type: "string", default: "1001-1300" }, show: { type: "boolean", default: false } }
})

const percent = (shares: ReadonlyArray<number>): string =>
  `${((100 * shares.reduce((sum, share) => sum + share, 0)) / shares.length).toFixed(1)}%`

const runs = []
for (const seed of seedsIn(values.seeds)) {
  const world = drawWorld(seed)
  if (values.show) console.log(JSON.stringify(world))
  const { ours, bare, figures } = await Effect.runPromise(judgeWorld(world, seed))
  const misses = figures.filter(isMiss)
  for (const { name, value, goal } of misses) {
    const where = `${world.trouble}, ${world.server}, ${world.scenario.clients} clients`
    console.log(
      `Seed ${seed} (${where}): ${name} ${value.toPrecision(3)}, and the goal is ${goal[0]} ${+goal[1].toFixed(2)}`
    )
  }
  runs.push({ trouble: world.trouble, ours: ours.goodput, bare: bare.goodput, missed: misses.length > 0 })
}

console.log("\n| Trouble | Worlds | Goodput | With a bare timeout | Worlds that miss a goal |\n|-|-|-|-|-|")
for (const [trouble, group] of [...Map.groupBy(runs, ({ trouble }) => trouble), ["all", runs] as const]) {
  const goodputs = [group.map(({ ours }) => ours), group.map(({ bare }) => bare)].map(percent)
  console.log(`| ${[trouble, group.length, ...goodputs, group.filter(({ missed }) => missed).length].join(" | ")} |`)
}
