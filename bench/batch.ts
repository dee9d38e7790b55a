// `Policy.batch` against quotas of many kinds, in virtual time: the worst of several seeds for each.
//
//     node --conditions=effect-resilience-source bench/batch.ts [FIRST_SEED] [SEEDS] [PART OF A NAME]
import { Effect } from "effect"
import { runBatch, type World } from "./batch/world.ts"

const [firstSeed = "1001", seeds = "3", only = ""] = process.argv.slice(2)

const second = { kind: "window", span: 1_000 } as const
const minute = { kind: "window", span: 60_000 } as const
const bucket = { kind: "bucket", span: 1_000 } as const

const worlds: Record<string, Omit<World, "says">> = {
  "window of 1 s": second,
  "window of 1 min": minute,
  "sliding window of 1 s": { kind: "sliding", span: 1_000 },
  "sliding window of 1 min": { kind: "sliding", span: 60_000 },
  "bucket of 10": { kind: "bucket", span: 100 },
  "bucket of 100": bucket,
  "bucket of 6,000": { kind: "bucket", span: 60_000 },
  "falls to 30 a second": { ...second, changesTo: 30 },
  "rises from 25 a second": { ...second, perSecond: 25, changesTo: 100 },
  "4 processes, window": { ...second, processes: 4 },
  "4 processes, 1 min": { ...minute, processes: 4 },
  "16 processes, bucket": { ...bucket, processes: 16 },
  "all 50,000 at once": { ...second, concurrency: 50_000 },
  "1,000 calls at 2 a second": { ...second, calls: 1_000, perSecond: 2 },
  "5% refused whatever the pace": { ...bucket, strayRefusals: 0.05 },
  "0.3% refused whatever the pace": { ...bucket, strayRefusals: 0.003 },
  "calls of 5 s, 1,000 at a time": { ...bucket, latency: 5_000, concurrency: 1_000 }
}

const hints = ["nothing", "Retry-After", "RateLimit", "OpenAI"] as const

console.log(`Time over the ideal, and 429s for each 100 calls. Seeds from ${firstSeed}, the worst of ${seeds}.\n`)
console.log(`| The quota | ${hints.map((says) => `Says ${says}`).join(" | ")} |\n|-|-|-|-|-|`)
for (const [name, world] of Object.entries(worlds).filter(([name]) => name.includes(only))) {
  const cells = []
  for (const says of hints) {
    const calls = world.calls ?? 50_000
    const all = Array.from({ length: Number(seeds) }, (_, index) =>
      runBatch({ ...world, says }, Number(firstSeed) + index)
    )
    const runs = await Effect.runPromise(Effect.all(all))
    const worst = (read: (run: (typeof runs)[number]) => number): number => Math.max(...runs.map(read))
    const failed = worst(({ succeeded }) => calls - succeeded)
    const refusals = worst(({ refusals }) => (100 * refusals) / calls)
    cells.push(`${worst(({ time }) => time).toFixed(2)}×, ${refusals.toFixed(1)}${failed ? `, ${failed} FAILED` : ""}`)
  }
  console.log(`| ${name} | ${cells.join(" | ")} |`)
}
