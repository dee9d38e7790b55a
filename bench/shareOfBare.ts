import { Effect } from "effect"
import { median } from "./median.ts"

const rounds = 9

/** Calls a second, bare and protected. The two take turns, so that drift in the machine's speed affects both alike. */
export const shareOfBare = Effect.fnUntraced(function* <E, R>(
  calls: number,
  callers: number,
  bare: Effect.Effect<unknown, E, R>,
  protect: Effect.Effect<unknown, unknown, R>
) {
  const rateOf = Effect.fnUntraced(function* (call: Effect.Effect<unknown, unknown, R>) {
    const start = performance.now()
    yield* Effect.replicateEffect(call, calls, { concurrency: callers, discard: true })
    return (calls * 1000) / (performance.now() - start)
  })
  const round = Effect.all([rateOf(bare), rateOf(protect)])
  yield* Effect.replicateEffect(round, 2)
  const rates = yield* Effect.replicateEffect(round, rounds)
  return {
    "bare/s": Math.round(median(rates.map(([rate]) => rate))),
    "protected/s": Math.round(median(rates.map(([, rate]) => rate))),
    share: `${Math.round(100 * median(rates.map(([bare, protect]) => protect / bare)))}%`
  }
})
