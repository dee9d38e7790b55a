// `npm run bench -- overload` puts `Policy.adaptive` through each of its goals in the simulator, and prints the worst
// result over all pools and seeds. The results depend on the seeds alone, not on the machine.
//   --seeds 101-103   --pools 4x500,100x200   --distribution constant|lognormal|exponential   --only PATTERN   --bare
import { parseArgs } from "node:util"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { cases } from "./overload/cases.ts"
import { type Case, type Figure, isMiss, type Pool, runUnder, seedsIn, slack } from "./overload/judging.ts"

const { values } = parseArgs({
  options: {
    distribution: { type: "string", default: "lognormal" },
    seeds: { type: "string", default: "101-103" },
    pools: { type: "string", default: "20x50,20x200,20x500,100x200" },
    bare: { type: "boolean", default: false },
    only: { type: "string", default: "" }
  }
})

const pools = values.pools.split(",").map((pool): Pool => {
  const [workers = 0, latency = 0] = pool.split("x").map(Number)
  return { workers, latency, distribution: values.distribution as Pool["distribution"] }
})
const seeds = seedsIn(values.seeds)

const judgeAll = Effect.fnUntraced(function* ({ judge }: Case) {
  const figures: Array<Figure & { readonly pool: string }> = []
  for (const pool of pools) {
    for (const seed of seeds) {
      const judged = yield* judge(pool, runUnder(values.bare ? {} : Policy.adaptive, pool, seed))
      figures.push(...judged.map((figure) => ({ ...figure, pool: `${pool.workers}x${pool.latency}` })))
    }
  }
  return [...Map.groupBy(figures, ({ name }) => name)].map(([name, runs]) => {
    const worst = runs.reduce((a, b) => (slack(a) <= slack(b) ? a : b))
    const misses = runs.filter(isMiss).map(({ pool }) => pool)
    const missed = misses.length > 0 ? ` (MISSED in ${misses.length} of ${runs.length}: ${[...new Set(misses)]})` : ""
    return `${name} ${Number(worst.value.toPrecision(3))}${missed}`
  })
})

console.log(`Pools (workers x mean ms): ${values.pools}. Latency: ${values.distribution}. Seeds: ${values.seeds}.\n`)
for (const judged of cases.filter(({ title }) => new RegExp(values.only).test(title))) {
  console.log(`| ${judged.title} | ${(await Effect.runPromise(judgeAll(judged))).join("; ")} |`)
}
