import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { nowOf } from "../../../schedules/internal/time.ts"
import { DeadlineExceeded, type TimedOut } from "../../Errors.ts"
import { emitLoose } from "../engine/loose.ts"
import { markLocal } from "../errors.ts"
import { badArgument } from "../options/check.ts"
import { makeError } from "../raise.ts"
import { failedAs, TimedWork } from "./TimedWork.ts"
import { CurrentTimeLimit, type TimeLimit } from "./TimeLimit.ts"
import { Timers } from "./Timers.ts"

/** The name in the errors of a deadline that belongs to no policy. */
export const looseDeadline = "deadline"

export const exceeded = (): DeadlineExceeded =>
  makeError(DeadlineExceeded, { _tag: "DeadlineExceeded", policy: looseDeadline })

export const badDuration = (policy: string, value: unknown): Effect.Effect<never> =>
  badArgument(policy, "duration", value, 'a duration, such as "2 seconds"')

/**
 * Runs an effect until the instant that `until` picks. That of a `DeadlineExceeded` only shortens the deadline, and
 * goes on binding what the effect leaves behind, unless `liftsDeadline` says otherwise of its value.
 */
export const limitTime = <A, E, R, Expiry extends TimedOut | DeadlineExceeded>(
  effect: Effect.Effect<A, E, R>,
  kind: Expiry["_tag"],
  until: (now: number, outer: TimeLimit) => number,
  makeExpiry: () => Expiry,
  liftsDeadline?: (value: A) => boolean
): Effect.Effect<A, E | Expiry, R> =>
  Effect.withFiber<A, E | Expiry, R>((fiber) => {
    const clock = fiber.getRef(Clock.Clock)
    const outer = fiber.getRef(CurrentTimeLimit)
    const now = nowOf(clock)
    const own = until(now, outer)
    const isDeadline = kind === "DeadlineExceeded"
    const at = isDeadline ? Math.min(own, outer.deadline) : own
    if (at === Number.POSITIVE_INFINITY) return effect
    if (at <= now) {
      const error = makeExpiry()
      if (error._tag === "DeadlineExceeded") markLocal(error)
      return Effect.fail(error)
    }
    const liftable = liftsDeadline && { deadline: at }
    const firm = isDeadline && !liftable ? own : Number.POSITIVE_INFINITY
    const timed = new TimedWork(Timers.of(clock, fiber), outer, firm, liftable)
    const start = (): Effect.Effect<unknown, unknown> => effect as Effect.Effect<A, E>
    return timed.run(start, fiber.context, now, at, (exit): Exit.Exit<A, E | Expiry> => {
      if (liftable && Exit.isSuccess(exit) && liftsDeadline(exit.value as A)) liftable.deadline = outer.deadline
      if (!timed.cutShort(exit)) return exit as Exit.Exit<A, E>
      const error = makeExpiry()
      emitLoose({ _tag: "Expired", policy: error.policy, key: undefined, error }, fiber)
      return failedAs(Exit.fail(error), exit)
    })
  })
