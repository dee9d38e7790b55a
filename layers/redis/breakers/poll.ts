import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { SharedStore } from "../store/SharedStore.ts"
import type { SharedBreaker } from "./SharedBreaker.ts"
import { readRevisions } from "./script.ts"

const maxBreakersInCommand = 256
const maxReadsOut = 8

const changedAmong = (
  store: SharedStore,
  breakers: ReadonlyArray<SharedBreaker>
): Effect.Effect<Array<SharedBreaker>> =>
  Effect.callback((resume) => {
    if (!store.up) return resume(Effect.succeed([]))
    const keys = breakers.map(({ records }) => records.redisKey)
    store.runScript(readRevisions, keys, 0, (reply) =>
      resume(
        Effect.succeed(reply ? breakers.filter(({ records }, i) => Number(reply.lines[i]) !== records.revision) : [])
      )
    )
  })

/** One command finds the breakers that have changed, and only those are read. */
export const pollBreakers: (store: SharedStore, breakers: Iterable<SharedBreaker>) => Effect.Effect<void> =
  Effect.fnUntraced(function* (store, breakers) {
    for (const some of Arr.chunksOf(breakers, maxBreakersInCommand)) {
      for (const breaker of some) breaker.tick()
      const changed = yield* changedAmong(store, some)
      yield* Effect.forEach(changed, (breaker) => breaker.read, { concurrency: maxReadsOut, discard: true })
    }
  })
