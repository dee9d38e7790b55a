// `npm run bench -- overload` puts `Policy.adaptive` through each of its goals in the simulator, and prints the worst
// result over all pools and seeds. The results depend on the seeds alone, not on the machine.
//   --distribution constant|lognormal|exponential   --seeds N   --pools 4x500,1000x5   --fixed   --only TEXT
import { parseArgs } from "node:util"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { cases } from "./overload/cases.ts"
import { type Case, type Figure, type Pool, runUnder, slack } from "./overload/judging.ts"

const { values } = parseArgs({
  options: {
    distribution: { type: "string", default: "lognormal" },
    seeds: { type: "string", default: "3" },
    pools: { type: "string", default: "4x5,4x500,20x50,100x200,1000x500" },
    fixed: { type: "boolean", default: false },
    only: { type: "string", default: "" }
  }
})

const pools = values.pools.split(",").map((pool): Pool => {
  const [workers = 0, latency = 0] = pool.split("x").map(Number)
  return { workers, latency, distribution: values.distribution as Pool["distribution"] }
})
const seeds = Array.from({ length: Number(values.seeds) }, (_, index) => index + 1)
const fixedLimits = [20, 100, 200, 1_000]

interface Worst extends Figure {
  /** The pools in which some seed missed the goal. */
  readonly missedIn: ReadonlySet<string>
}

const worstOf = Effect.fnUntraced(function* ({ judge }: Case, options: Policy.Options) {
  const worst: Array<Worst> = []
  for (const pool of pools) {
    for (const seed of seeds) {
      for (const [index, figure] of (yield* judge(pool, runUnder(options, pool, seed))).entries()) {
        const known = worst[index]
        const missedIn = new Set(known?.missedIn)
        if (!(slack(figure) >= 0)) missedIn.add(`${pool.workers}x${pool.latency}`)
        worst[index] = { ...(known && slack(known) <= slack(figure) ? known : figure), missedIn }
      }
    }
  }
  return worst
})

const describe = (figures: ReadonlyArray<Worst>): string =>
  figures
    .map(({ name, value, missedIn }) => {
      const missed = missedIn.size > 0 ? ` (missed in ${[...missedIn].join(", ")})` : ""
      return `${name} ${Number(value.toPrecision(3))}${missed}`
    })
    .join("; ")

/** The figure that falls furthest short, as a share of its goal. */
const shortfall = (figures: ReadonlyArray<Figure>): number =>
  Math.min(...figures.map((figure) => slack(figure) / Math.max(figure.goal[1], figure.value) || -1))

/** The usual policy, with whichever fixed limit suits this case best. */
const bestFixed = Effect.fnUntraced(function* (judged: Case) {
  const results = yield* Effect.forEach(fixedLimits, (maxConcurrent) =>
    Effect.map(worstOf(judged, { bulkhead: { maxConcurrent }, retry: {}, circuitBreaker: {} }), (figures) => ({
      maxConcurrent,
      figures
    }))
  )
  const best = results.reduce((a, b) => (shortfall(b.figures) > shortfall(a.figures) ? b : a))
  return `limit ${best.maxConcurrent}: ${describe(best.figures)}`
})

console.log(`Pools (workers x mean ms): ${values.pools}. Latency: ${values.distribution}. Seeds: ${seeds.length}.\n`)
for (const judged of cases.filter(({ title }) => title.includes(values.only))) {
  const result = values.fixed ? bestFixed(judged) : Effect.map(worstOf(judged, Policy.adaptive), describe)
  console.log(`| ${judged.title} | ${await Effect.runPromise(result)} |`)
}
