import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { nowOf } from "../../schedules/internal/time.ts"
import type { Outcome } from "../Outcome.ts"
import type { UserEffect } from "./service.ts"

/** Gives a `B` or fails with an `E` in place of the errors `Handled`. `Seen` is the kind of value that it remembers. */
export interface Fallback<out Handled, out B, out E = never, out R = never, in Seen = unknown> {
  /** The substitute, or `undefined` to let the error stand. `outcome` is the policy's, or else the default. */
  readonly recover: (error: unknown, clock: Clock.Clock, outcome?: Outcome) => Effect.Effect<B, E, R> | undefined
  /** `askedAt` is when the call began, in monotonic milliseconds. */
  readonly remember?: ((value: Seen, askedAt: number) => Effect.Effect<void>) | undefined
  readonly reserve?: Duration.Input | undefined
  /** Only for the types. */
  readonly handled?: Handled
}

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
