/**
 * A stand-in for a dependency that does as it is told, one step per call, and records what happened to each call.
 *
 * ```ts
 * // Fail twice, hang, then succeed.
 * const risk = yield* Script.make([...Script.times(2, Effect.fail("down")), Effect.never, Effect.succeed(42)])
 * const fiber = yield* Effect.forkChild(Risk.protect(risk.call))
 * yield* TestClock.adjust("1 minute")
 * yield* risk.endings // ["failed", "failed", "interrupted", "succeeded"]
 * ```
 */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import { check } from "../../schedules/internal/arguments.ts"

export type Ending = "running" | "succeeded" | "failed" | "died" | "interrupted"

/** Times are those of `Clock.currentTimeMillis`, which start at 0 under `TestClock`. */
export interface RecordedCall {
  /** What `callWith` was given. */
  readonly input: unknown
  readonly startedAt: number
  readonly endedAt: number | undefined
  readonly ending: Ending
}

export interface Script<A, E = never, R = never> {
  /** Each run of this effect is a call, and plays the next step. The last step repeats. */
  readonly call: Effect.Effect<A, E, R>
  /** The same, with something to remember the call by, such as its request. */
  readonly callWith: (input: unknown) => Effect.Effect<A, E, R>
  /** How many calls have started. */
  readonly count: Effect.Effect<number>
  /** How many calls were interrupted. */
  readonly interruptions: Effect.Effect<number>
  /** The first 100,000 calls, in the order in which they started. */
  readonly calls: Effect.Effect<ReadonlyArray<RecordedCall>>
  /** How each of those ended. */
  readonly endings: Effect.Effect<ReadonlyArray<Ending>>
  /** Waits until this many calls have started. */
  readonly awaitCalls: (count: number) => Effect.Effect<void>
}

type Step = Effect.Effect<unknown, unknown, unknown>

const maxRecords = 100_000

const endingOf = (exit: Exit.Exit<unknown, unknown>): Ending => {
  if (Exit.isSuccess(exit)) return "succeeded"
  if (Cause.hasInterruptsOnly(exit.cause)) return "interrupted"
  return Cause.hasDies(exit.cause) ? "died" : "failed"
}

/** A step is any effect: `Effect.never` hangs, and `Effect.delay` makes a step slow. */
export const make = <S extends Step>(
  steps: ReadonlyArray<S>
): Effect.Effect<Script<Effect.Success<S>, Effect.Error<S>, Effect.Services<S>>> =>
  Effect.sync(() => {
    check(steps.length > 0 && steps.every(Effect.isEffect), "steps", steps, "a list of one or more effects")
    const records: Array<RecordedCall> = []
    // Each call opens its own latch for good, so a waiter that is paused after it has read the count misses nothing.
    let nextCall = Latch.makeUnsafe()
    let count = 0
    let interruptions = 0

    const begin = (input: unknown) =>
      Effect.flatMap(Clock.currentTimeMillis, (startedAt) => {
        const index = count++
        if (index < maxRecords) records.push({ input, startedAt, endedAt: undefined, ending: "running" })
        const started = nextCall
        nextCall = Latch.makeUnsafe()
        return Effect.as(started.open, index)
      })

    const end = (index: number, exit: Exit.Exit<unknown, unknown>) =>
      Effect.map(Clock.currentTimeMillis, (endedAt) => {
        const ending = endingOf(exit)
        const record = records[index]
        if (ending === "interrupted") interruptions++
        if (record) records[index] = { ...record, endedAt, ending }
      })

    const play = (index: number) =>
      steps[Math.min(index, steps.length - 1)] as Effect.Effect<Effect.Success<S>, Effect.Error<S>, Effect.Services<S>>

    const callWith = (input: unknown) => Effect.acquireUseRelease(begin(input), play, end)

    const awaitCalls = (wanted: number): Effect.Effect<void> =>
      Effect.suspend(() => (count >= wanted ? Effect.void : Effect.andThen(nextCall.await, awaitCalls(wanted))))

    return {
      call: callWith(undefined),
      callWith,
      count: Effect.sync(() => count),
      interruptions: Effect.sync(() => interruptions),
      calls: Effect.sync(() => [...records]),
      endings: Effect.sync(() => records.map(({ ending }) => ending)),
      awaitCalls
    }
  })

/** The same step several times over, to spread into a script. */
export const times = <S extends Step>(count: number, step: S): ReadonlyArray<S> => {
  check(Number.isInteger(count) && count >= 0 && count <= maxRecords, "count", count, "a whole number up to 100,000")
  return Array.from({ length: count }, () => step)
}
