/** A time budget for a whole piece of work. Child fibers inherit it while that work runs, and nested deadlines only shorten it. */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import { millisOf, nowOf } from "../schedules/internal/time.ts"
import { DeadlineExceeded } from "./Errors.ts"
import { makeError } from "./extend/Refusal.ts"
import { badDuration, limitTime } from "./internal/time/limit.ts"
import { CurrentTimeLimit, noTimeLimit, withoutTimeLimits } from "./internal/time/TimeLimit.ts"

const policy = "deadline"

const exceeded = (): DeadlineExceeded => makeError(DeadlineExceeded, { _tag: "DeadlineExceeded", policy })

interface Limits {
  (duration: Duration.Input): <A, E, R>(self: Effect.Effect<A, E, R>) => Effect.Effect<A, E | DeadlineExceeded, R>
  <A, E, R>(self: Effect.Effect<A, E, R>, duration: Duration.Input): Effect.Effect<A, E | DeadlineExceeded, R>
}

/**
 * Interrupts the effect after `duration`, or at the inherited deadline if that is sooner. Policies inside it do not
 * wait or retry past it. With no time left, the effect does not start.
 *
 * ```ts
 * handleRequest.pipe(Deadline.within("2 seconds"))
 * ```
 */
export const within: Limits = dual(2, <A, E, R>(self: Effect.Effect<A, E, R>, duration: Duration.Input) => {
  const millis = millisOf(duration)
  if (millis === undefined) return badDuration(policy, duration)
  return limitTime(self, "DeadlineExceeded", (now) => now + millis, exceeded)
})

/**
 * Ends the effect `duration` before the time runs out, which leaves that long for a fallback. With no deadline or
 * timeout around it, it does nothing.
 *
 * ```ts
 * primary.pipe(Deadline.reserve("200 millis"), Fallback.protect(Fallback.orElse(() => secondary)))
 * ```
 */
export const reserve: Limits = dual(2, <A, E, R>(self: Effect.Effect<A, E, R>, duration: Duration.Input) => {
  const millis = millisOf(duration) ?? Number.NaN
  if (!(Number.isFinite(millis) && millis >= 0)) return badDuration(policy, duration)
  return limitTime(self, "DeadlineExceeded", (_, outer) => outer.stopsAt - millis, exceeded)
})

/** The time until the nearest deadline or timeout interrupts this work. `Duration.infinity` if there is none. */
export const remaining: Effect.Effect<Duration.Duration> = Effect.withFiberSucceed((fiber) =>
  Duration.millis(Math.max(0, fiber.getRef(CurrentTimeLimit).stopsAt - nowOf(fiber.getRef(Clock.Clock))))
)

/** Hides the inherited deadline, for a background job that is forked from a request and must outlive it. */
export const detached = <A, E, R>(self: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.provideService(self, CurrentTimeLimit, noTimeLimit)

/**
 * For a step that must not be cut in half, such as a commit. It runs uninterruptibly, and timeouts and deadlines wait
 * for it. If the work then has nothing left to wait for, its caller gets the result, however late.
 *
 * `Effect.uninterruptible` also delays a timeout, but Effect then discards the result.
 */
export const shield = <A, E, R>(self: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.acquireUseRelease(
    Effect.withFiberSucceed((fiber) => fiber.getRef(CurrentTimeLimit).shield()),
    () => Effect.uninterruptible(withoutTimeLimits(self)),
    (unshield) => Effect.sync(unshield)
  )
