import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import * as Scheduler from "effect/Scheduler"
import type { AnySchedule } from "../backoff.ts"
import { defaultOpenFor } from "./options.ts"

export type NextWait = (context: Context.Context<never>, wallNow: number) => number

/**
 * Reads the open times of one outage from a Schedule. A breaker must open in the same step as the failure that trips
 * it, so the Schedule is run synchronously. If it has ended, or needs to suspend, the last wait repeats.
 */
export const openWaits = (schedule: AnySchedule): NextWait => {
  let step: Effect.Success<ReturnType<typeof Schedule.toStep<unknown, unknown, never, never>>> | undefined
  let last = defaultOpenFor.initial
  return (context, wallNow) => {
    const next = Effect.gen(function* () {
      step ??= yield* Schedule.toStep(schedule)
      return (yield* step(wallNow, undefined))[1]
    })
    const fiber = Effect.runForkWith(Context.add(context, Scheduler.PreventSchedulerYield, true))(next)
    const exit = fiber.pollUnsafe()
    fiber.interruptUnsafe()
    if (exit !== undefined && Exit.isSuccess(exit)) last = Duration.toMillis(exit.value)
    return last
  }
}
