import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { nowOf } from "../../schedules/internal/time.ts"
import type { Fallback } from "../Fallback.ts"
import type { Outcome } from "../Outcome.ts"
import type { UserEffect } from "./engine/Stage.ts"

/** Any fallback, with its types erased. */
export type AnyFallback = Fallback<unknown, unknown, unknown, unknown, never>

const remembering = (primary: UserEffect, remember: NonNullable<AnyFallback["remember"]>): UserEffect =>
  Effect.clockWith((clock) => {
    const askedAt = nowOf(clock)
    return Effect.tap(primary, (value) => remember(value as never, askedAt))
  })

/**
 * `report` runs on the caller's fiber, as the fallback fires. `outcomeOf` gives a policy's judgement of the failure, with
 * its `expected` and `classify`. Defects and interruptions never fall back.
 */
export const withFallback = (
  primary: UserEffect,
  { recover, remember }: AnyFallback,
  report: (error: unknown, fiber: Fiber.Fiber<unknown, unknown>) => void,
  outcomeOf?: (cause: Cause.Cause<unknown>) => Outcome | undefined
): UserEffect =>
  Effect.catchCause(remember ? remembering(primary, remember) : primary, (cause) =>
    Effect.withFiber((fiber) => {
      const failure = Cause.hasDies(cause) ? undefined : cause.reasons.find(Cause.isFailReason)
      const substitute = failure && recover(failure.error, fiber.getRef(Clock.Clock), outcomeOf?.(cause))
      if (substitute === undefined) return Effect.failCause(cause)
      report(failure?.error, fiber)
      return substitute
    })
  )
