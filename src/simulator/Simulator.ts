/** Runs real policies against a modelled dependency, in virtual time. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Random from "effect/Random"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../Errors.ts"
import { CurrentRegistry } from "../internal/Registry.ts"
import { CurrentTimeLimit, noTimeLimit } from "../internal/time/TimeLimit.ts"
import type { InvalidScenario } from "./Errors.ts"
import { makeClient, type Protector, type Subject } from "./internal/Client.ts"
import { makePlan } from "./internal/makePlan.ts"
import { Simulation } from "./internal/Simulation.ts"
import { VirtualTime } from "./internal/VirtualTime.ts"
import type { Result } from "./Result.ts"
import type { Scenario } from "./Scenario.ts"

export interface Options<Provided = never, E = never, R = never> {
  /** The same seed gives the same result, and gives every policy the same arrivals. Default: 1. */
  readonly seed?: number | string | undefined
  /**
   * Built for each client, under its policy: a policy file, or a breaker that the policy shares. The Layers that extend
   * your program's policies, such as metrics and Redis, never reach a simulated one.
   */
  readonly layer?: Layer.Layer<Provided, E, R> | undefined
  /** Runs now and then, in real time, with the share of the calls that have started. */
  readonly onProgress?: ((share: number) => Effect.Effect<void>) | undefined
}

type Run<E, R> = Effect.Effect<Result, E | InvalidScenario | InvalidPolicy, R>

const chanceFrom = (seed: string) =>
  Effect.map(Random.withSeed(Random.Random, seed), (random) => () => random.nextDoubleUnsafe())

/**
 * Puts a policy through a scenario. Give its service class, or an Effect such as `Policy.make(options)`: each client
 * builds its own copy. It needs no `TestClock`, and leaves the caller's clock alone.
 *
 * ```ts
 * const result = yield* Simulator.run(Risk, Scenarios.outage({ rate: 500 }))
 * expect(result.timeToDetect).toBeLessThan(1000)
 * ```
 */
export const run: {
  <E, R, Provided = never, E2 = never, R2 = never>(
    service: { readonly layer: Layer.Layer<never, E, R>; readonly protect: unknown },
    scenario: Scenario,
    options?: Options<Provided, E2, R2>
  ): Run<E | E2, Exclude<R, Provided> | R2>
  <E, R, Provided = never, E2 = never, R2 = never>(
    make: Effect.Effect<Protector, E, R>,
    scenario: Scenario,
    options?: Options<Provided, E2, R2>
  ): Run<E | E2, Exclude<R, Provided | Scope.Scope> | R2>
} = Effect.fnUntraced(function* (subject: object, scenario: Scenario, options: object = {}) {
  const { seed = 1, layer = Layer.empty, onProgress }: Options = options
  const plan = yield* Effect.fromResult(makePlan(scenario))
  const time = new VirtualTime()
  let simulation: Simulation | undefined

  const simulate = Effect.gen(function* () {
    const skewChance = yield* chanceFrom(`${seed} clocks`)
    const clocks = Array.from({ length: plan.clients }, () =>
      time.clockAhead(Math.round(plan.clockSkew * skewChance()))
    )
    simulation = new Simulation(plan, {
      time,
      clients: yield* Effect.forEach(clocks, (clock) => makeClient(subject as Subject, layer, clock)),
      context: yield* Effect.context<never>(),
      loadChance: yield* chanceFrom(`${seed} load`),
      dependencyChance: yield* chanceFrom(`${seed} dependency`)
    })
    return yield* simulation.run(seed)
  }).pipe(
    Effect.scoped,
    Random.withSeed(`${seed} policy`),
    // The caller's deadline is on another clock, and simulated trouble must not reach its metrics, logs or traces.
    Effect.provideService(CurrentTimeLimit, noTimeLimit),
    Effect.provideService(CurrentRegistry, undefined),
    Effect.provideService(References.MinimumLogLevel, "Error"),
    Effect.withTracerEnabled(false)
  )
  const report = Effect.suspend(
    () => onProgress?.(Math.min(1, (simulation?.started ?? 0) / plan.expectedCalls)) ?? Effect.void
  )
  return yield* Effect.tap(time.run(simulate, report), () => onProgress?.(1) ?? Effect.void)
})

/** Checks a scenario that came from outside, such as from a file, without running it. */
export const check = (scenario: unknown): Effect.Effect<Scenario, InvalidScenario> =>
  Effect.suspend(() => Effect.as(Effect.fromResult(makePlan(scenario)), scenario as Scenario))
