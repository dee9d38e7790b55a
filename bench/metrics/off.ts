// What the hooks for observability cost a program that leaves it off. Copies of the core take turns in one process, so
// that they meet the same noise. Two copies are the same code: their difference is what the method cannot resolve.
// Prints the overhead of each, in ns, as JSON.
import { Effect } from "effect"
import { call, withEffect } from "../calls/contestant.ts"
import { median } from "../median.ts"
import { loadCopy, loadWithoutHooks } from "./copies.ts"
import { nanosPerCall, stack } from "./shared.ts"

const refusal = process.argv[2] === "Refusal"

const copies = [await loadWithoutHooks(), await loadCopy("first"), await loadCopy("second")]

const contestants = await Promise.all(
  copies.map(async ({ Policy }) => {
    const build = Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "stack", ...stack })
      if (!refusal) return () => policy.protect(call)
      yield* policy.circuitBreaker.forceOpen
      return () => Effect.flip(policy.protect(call))
    })
    return { ...(await withEffect(build)()), rounds: [] as Array<number> }
  })
)

for (let round = 0; round < 60; round++) {
  const first = round % contestants.length
  for (const { bare, guarded, rounds } of [...contestants.slice(first), ...contestants.slice(0, first)]) {
    rounds.push((await nanosPerCall(guarded)) - (refusal ? 0 : await nanosPerCall(bare)))
  }
}

const overheads = contestants.map(({ rounds }) => median(rounds.slice(15)))
process.stdout.write(JSON.stringify(overheads), () => process.exit())
