import { Cause, Effect, Exit, Fiber, Random, type Scope } from "effect"
import { Deadline, Timeout } from "effect-resilience"

export type Work = Effect.Effect<unknown, unknown>

export interface Load {
  /** One call. A string that it gives, or the name of its error, is counted as its ending. */
  call(index: number): Work
  /** Runs beside the calls, anew for each stretch of them, and is interrupted when they end. */
  readonly disturb?: Work
  /** What is left after a rest, besides what the policies hold. */
  readonly leftovers?: Effect.Effect<ReadonlyArray<string>, unknown>
}

export interface Part {
  readonly calls: number
  readonly callers: number
  /** In virtual time, the calls and their results depend on the seed alone. */
  readonly time: "virtual" | "real"
  /** Milliseconds, after which all that the calls held must be free. */
  readonly rest: number
  readonly start: Effect.Effect<Load, unknown, Scope.Scope>
}

export interface Dice {
  chance(): number
  pick<A>(choices: ReadonlyArray<A>): A
}

export const makeDice: Effect.Effect<Dice> = Effect.map(Random.Random, (random) => ({
  chance: () => random.nextDoubleUnsafe(),
  pick: <A>(choices: ReadonlyArray<A>) => choices[Math.floor(random.nextDoubleUnsafe() * choices.length)] as A
}))

/** The one defect that a call may end with. */
export const plantedDefect: Error = new Error("a planted defect")

export const waysToLeave: ReadonlyArray<(call: Work) => Work> = [
  Deadline.within(8),
  Timeout.after(4),
  (call) => Effect.flatMap(Effect.forkChild(call, { startImmediately: true }), Fiber.interrupt),
  (call) => Effect.raceFirst(call, Effect.delay(Effect.interrupt, 3))
]

export const endingOf = (exit: Exit.Exit<unknown, unknown>): string => {
  if (Exit.isSuccess(exit)) return typeof exit.value === "string" ? exit.value : "ok"
  if (exit.cause.reasons.some((reason) => Cause.isDieReason(reason) && reason.defect !== plantedDefect)) {
    return `unexpected: ${Cause.pretty(exit.cause)}`
  }
  if (Cause.hasDies(exit.cause)) return "defect"
  if (!Cause.hasFails(exit.cause)) return "interrupted"
  const { _tag, name } = Object(Cause.squash(exit.cause))
  return _tag ?? name
}

/** Names each count that is not zero. */
export const unlessZero = (counts: Readonly<Record<string, number>>): Array<string> =>
  Object.entries(counts).flatMap(([what, count]) => (count === 0 ? [] : [`${count} ${what}`]))
