/** A limit on one attempt, enforced by interruption. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import type * as Scope from "effect/Scope"
import { millisOf } from "../schedules/internal/time.ts"
import { type DeadlineExceeded, type InvalidPolicy, TimedOut } from "./Errors.ts"
import { build } from "./engine/build.ts"
import { protectorOf } from "./engine/handle.ts"
import type { CallOptions } from "./extend/contract.ts"
import { makeError } from "./extend/Refusal.ts"
import { Catalog } from "./internal/options/Catalog.ts"
import { noSuchOption, problem } from "./internal/options/problems.ts"
import { makeService, type OptionsOr, type PatternClass } from "./internal/service.ts"
import type { Protector } from "./internal/standalone.ts"
import { badDuration, limitTime } from "./internal/time/limit.ts"

const policy = "timeout"

/**
 * Interrupts the effect after `duration`, waits for its finalizers, and fails with `TimedOut`. Fibers that it forked
 * end with it. Inside, `Deadline.remaining` counts down to the timeout.
 *
 * ```ts
 * query.pipe(Timeout.after("800 millis"))
 * ```
 */
export const after: {
  (duration: Duration.Input): <A, E, R>(self: Effect.Effect<A, E, R>) => Effect.Effect<A, E | TimedOut, R>
  <A, E, R>(self: Effect.Effect<A, E, R>, duration: Duration.Input): Effect.Effect<A, E | TimedOut, R>
} = dual(2, <A, E, R>(self: Effect.Effect<A, E, R>, duration: Duration.Input) => {
  const millis = millisOf(duration)
  if (millis === undefined) return badDuration(policy, duration)
  const timedOut = (): TimedOut => makeError(TimedOut, { _tag: "TimedOut", policy, timeout: Duration.millis(millis) })
  return limitTime(self, "TimedOut", (now) => now + millis, timedOut)
})

export interface Options {
  /** Names it in errors, events and configuration. */
  readonly name?: string | undefined
  /** Default: 10 s. */
  readonly timeout?: Duration.Input | undefined
  readonly deadline?: Duration.Input | undefined
}

type Errors = TimedOut | DeadlineExceeded

export interface Timeout extends Protector<Pick<CallOptions, "key">, Errors> {}

/** A timeout with a name, so that it can be configured and shows in metrics. It also enforces an inherited deadline. */
export const make = (options: Options = {}): Effect.Effect<Timeout, InvalidPolicy, Scope.Scope> => {
  const { name = policy, timeout, deadline, ...unknown } = options
  const found = Object.entries(unknown).map(([option, value]) =>
    problem(option, value, `${noSuchOption}; the options here are name, timeout, deadline`)
  )
  return Effect.map(
    build({ kind: "Timeout", name, options: { timeout, deadline }, catalog: Catalog.of([]), definitions: [], found }),
    (engine) => protectorOf(engine)
  )
}

/** `make`, as a service with a Layer. */
export const Service: <Self>() => <const Name extends string, E = never, R = never>(
  name: Name,
  options?: OptionsOr<Omit<Options, "name">, E, R>
) => PatternClass<Self, Name, Timeout, Pick<CallOptions, "key">, Errors, E, R> = makeService(make)
