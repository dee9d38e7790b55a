/** Stops calling a dependency that is failing, and finds out by itself when it is back. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { nowOf } from "../schedules/internal/time.ts"
import type { CircuitOpen, InvalidPolicy } from "./Errors.ts"
import { Breaker } from "./internal/breaker/Breaker.ts"
import { type KeyedControls, keyedControlsOf } from "./internal/breaker/controls.ts"
import { type BreakerSnapshot, breakerSnapshot } from "./internal/breaker/snapshot.ts"
import { buildStandalone } from "./internal/engine/build.ts"
import { withEngine } from "./internal/engine/handle.ts"
import { type Protector, protectorOf } from "./internal/engine/protectors.ts"
import { makeService, type OptionsOr, type PatternClass } from "./internal/engine/service.ts"
import type { CallOptions, CircuitBreakerOptions, ClassifyOptions, InstanceOptions } from "./internal/options/types.ts"

export type { BreakerState as State } from "./Events.ts"
export type { Controls, KeyedControls } from "./internal/breaker/controls.ts"
export type { BreakerSnapshot as Snapshot }

export interface Options extends CircuitBreakerOptions, ClassifyOptions, InstanceOptions {}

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
    buildStandalone("CircuitBreaker", "circuitBreaker", { circuitBreaker: Breaker }, options, ["expected", "classify"]),
    (engine) => {
      const breaker = engine.patterns.circuitBreaker as Breaker
      const snapshot = Effect.map(Clock.Clock, (clock) => breakerSnapshot(breaker, nowOf(clock)))
      return withEngine(engine, { ...protectorOf<CircuitOpen>(engine), ...keyedControlsOf(breaker), snapshot })
    }
  )

/** `make`, as a service with a Layer. */
export const Service: <Self>() => <const Name extends string, E = never, R = never>(
  name: Name,
  options?: OptionsOr<Omit<Options, "name">, E, R>
) => PatternClass<Self, Name, CircuitBreaker, Pick<CallOptions, "key">, CircuitOpen, E, R> = makeService(make)
