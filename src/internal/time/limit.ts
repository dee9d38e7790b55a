// Timeouts and deadlines that belong to no policy.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { DeadlineExceeded, TimedOut } from "../../Errors.ts"
import { markLocal } from "../errors.ts"
import { badArgument } from "../options/check.ts"
import { emitWithoutPolicy } from "../Registry.ts"
import { failedAs, TimedWork } from "./TimedWork.ts"
import { CurrentTimeLimit, type TimeLimit } from "./TimeLimit.ts"
import { Timers } from "./Timers.ts"

const none = Number.POSITIVE_INFINITY

export const badDuration = (policy: string, value: unknown): Effect.Effect<never> =>
  badArgument(policy, "duration", value, 'a duration, such as "2 seconds"')

/** Runs an effect until the instant that `until` picks. That of a `DeadlineExceeded` only shortens the deadline. */
export const limitTime = <A, E, R, Expiry extends TimedOut | DeadlineExceeded>(
  effect: Effect.Effect<A, E, R>,
  kind: Expiry["_tag"],
  until: (now: number, outer: TimeLimit) => number,
  makeExpiry: () => Expiry
): Effect.Effect<A, E | Expiry, R> =>
  Effect.withFiber((fiber) => {
    const clock = fiber.getRef(Clock.Clock)
    const outer = fiber.getRef(CurrentTimeLimit)
    const now = nowOf(clock)
    const own = until(now, outer)
    const isDeadline = kind === "DeadlineExceeded"
    const at = isDeadline ? Math.min(own, outer.deadline) : own
    if (at === none) return effect
    if (at <= now) {
      const error = makeExpiry()
      if (isDeadline) markLocal(error)
      return Effect.fail(error)
    }
    const timed = new TimedWork(Timers.of(clock, fiber), outer, isDeadline ? own : none)
    const running = timed.run(
      effect as Effect.Effect<A, E>,
      fiber.context,
      now,
      isDeadline ? none : own - now,
      isDeadline,
      Effect.suspend(() => timed.stop() ?? Effect.void)
    )
    return Effect.catchCause(running, (cause) => {
      if (!timed.cutShortBy) return Effect.failCause(cause)
      const error = makeExpiry()
      emitWithoutPolicy({ _tag: "Expired", policy: error.policy, key: undefined, error }, fiber)
      return failedAs(Exit.fail(error), Exit.failCause(cause))
    }) as Effect.Effect<A, E | Expiry>
  })
