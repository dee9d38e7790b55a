/** Stops calling a dependency that is failing, and finds out by itself when it is back. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { nowOf } from "../schedules/internal/time.ts"
import type { CircuitOpen, InvalidPolicy } from "./Errors.ts"
import type { CallOptions } from "./extend/contract.ts"
import type { ClassifyOptions, InstanceOptions } from "./internal/options/policy.ts"
import { makeService, type OptionsOr, type PatternClass } from "./internal/service.ts"
import { makeStandalone, type Protector } from "./internal/standalone.ts"
import { type KeyedControls, keyedControlsOf } from "./patterns/circuitBreaker/controls.ts"
import { circuitBreaker } from "./patterns/circuitBreaker/index.ts"
import type { BreakerOptions } from "./patterns/circuitBreaker/options.ts"
import type { BreakerSnapshot } from "./patterns/circuitBreaker/snapshot.ts"

export type { BreakerState as State } from "./Events.ts"
export type { Controls, KeyedControls } from "./patterns/circuitBreaker/controls.ts"
export type { BreakerSnapshot as Snapshot }

export interface Options extends BreakerOptions, ClassifyOptions, InstanceOptions {}

export interface CircuitBreaker extends Protector<Pick<CallOptions, "key">, CircuitOpen>, KeyedControls {
  readonly snapshot: Effect.Effect<BreakerSnapshot>
}

/**
 * A breaker to use alone, or to share among policies as their `circuitBreaker`. Alone it has no timeout and counts no
 * interruption, so pipe a `Timeout.after` inside it, or a hung dependency will never open it.
 *
 * ```ts
 * const breaker = yield* CircuitBreaker.make({ failureRate: 0.5, openFor: "10 seconds" })
 * yield* call.pipe(Timeout.after("1 second"), breaker.protect)
 * ```
 */
export const make = (options: Options = {}): Effect.Effect<CircuitBreaker, InvalidPolicy, Scope.Scope> =>
  Effect.map(
    makeStandalone("CircuitBreaker", [circuitBreaker], options, ["expected", "classify"]),
    ([protector, breaker]) => ({
      ...protector,
      ...keyedControlsOf(breaker),
      snapshot: Effect.map(Clock.Clock, (clock) => breaker.snapshot(nowOf(clock)))
    })
  )

/** `make`, as a service with a Layer. */
export const Service: <Self>() => <const Name extends string, E = never, R = never>(
  name: Name,
  options?: OptionsOr<Omit<Options, "name">, E, R>
) => PatternClass<Self, Name, CircuitBreaker, Pick<CallOptions, "key">, CircuitOpen, E, R> = makeService(make)
