import { expect, it } from "@effect/vitest"
import { Effect, Logger } from "effect"
import { TestClock } from "effect/testing"
import { makePrimeCounter } from "../../../examples/recipes/workerThreads.ts"

const forEver = Number.MAX_SAFE_INTEGER

it.effect("counts on threads, and a thread that crashes, overruns or is cancelled is replaced", () =>
  Effect.gen(function* () {
    const { queue, submit } = yield* makePrimeCounter({ threads: 1, timeout: "1 minute" })
    const count = (below: number) => Effect.flatMap(submit(below), (job) => job.await)
    expect(yield* Effect.all([count(100), count(10_000)], { concurrency: 2 })).toEqual([25, 1229])

    expect(yield* Effect.flip(count(1.5))).toMatchObject({ _tag: "ThreadFailed", cause: { name: "RangeError" } })
    expect(yield* count(10)).toBe(4)

    // This thread goes on meanwhile, which it could not if the job ran on it.
    const overrun = yield* submit(forEver)
    yield* TestClock.adjust("1 minute")
    expect(yield* Effect.flip(overrun.await)).toMatchObject({ _tag: "TimedOut" })
    expect(yield* count(20)).toBe(8)

    const cancelled = yield* submit(forEver)
    yield* TestClock.adjust(1)
    yield* queue.cancel(cancelled.id)
    expect(yield* count(30)).toBe(10)
  }).pipe(Effect.provide(Logger.layer([])))
)
