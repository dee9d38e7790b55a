// One simulated client process: its own copy of the policy, cut off from the program that runs the simulation.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { InvalidPolicy } from "../../Errors.ts"
import type { Transition } from "../../Events.ts"
import { Engine } from "../../engine/Engine.ts"
import { findEngine } from "../../engine/handle.ts"
import { CurrentRegistry, Registry } from "../../internal/Registry.ts"
import { bulkhead } from "../../patterns/bulkhead/index.ts"
import { isTransition } from "../../patterns/circuitBreaker/events.ts"
import { circuitBreaker } from "../../patterns/circuitBreaker/index.ts"
import type { CallOptions } from "./Plan.ts"

export type Protect = (call: Effect.Effect<unknown, unknown>) => Effect.Effect<unknown, unknown>

/** A policy, a standalone pattern, or a pipeline of your own. Only `protectWith` is told a call's key and cost. */
export interface Protector {
  readonly protect: Protect
  protectWith?(options: CallOptions): Protect
}

/** A service class or an Effect, with its errors and needs erased. `Simulator.run` states them. */
export type Subject = Effect.Effect<Protector> & { readonly layer?: Layer.Layer<never> }

export interface Client {
  readonly clock: Clock.Clock
  protectWith(options: CallOptions): Protect
  /** Tells of each breaker's state now, and then of every change. Breakers are numbered in the order of building. */
  watchBreakers(listener: (change: Pick<Transition, "key" | "to">, breaker: number) => void): void
  limit(): number | undefined
}

/** An instance that was built outside would have its real state changed by simulated calls, on another clock. */
const refuseOutsiders = (protector: Protector, engines: ReadonlyArray<Engine>) => {
  const used = [
    findEngine(protector),
    ...engines.flatMap(({ slots }) => [...slots.values()].map(({ policy }) => policy))
  ]
  const outsider = used.find((engine): engine is Engine => engine instanceof Engine && !engines.includes(engine))
  if (outsider === undefined) return Effect.void
  const allowed = "its Service class, or the Effect or Layer that builds it, so that the simulator has its own copy"
  const problems = [{ option: "the simulated instance", value: "one that is already running", allowed }]
  return Effect.fail(new InvalidPolicy({ policy: outsider.name, problems }))
}

const clientOf = (protector: Protector, engines: ReadonlyArray<Engine>, clock: Clock.Clock): Client => {
  const breakers = [...new Set(engines.flatMap((engine) => engine.find(circuitBreaker) ?? []))]
  const [limiter] = engines.flatMap((engine) => engine.find(bulkhead) ?? [])
  return {
    clock,
    protectWith: (options) => protector.protectWith?.(options) ?? ((call) => protector.protect(call)),
    watchBreakers: (listener) => {
      for (const [index, breaker] of breakers.entries()) {
        listener({ key: undefined, to: breaker.circuits.mode }, index)
        breaker.self.policy.events.listen((event) => isTransition(event) && listener(event, index))
      }
    },
    limit: () => limiter?.snapshot().limit
  }
}

export const makeClient = (
  subject: Subject,
  layer: Layer.Layer<never>,
  clock: Clock.Clock
): Effect.Effect<Client, InvalidPolicy, Scope.Scope> =>
  Effect.suspend(() => {
    const registry = new Registry()
    const ownProgram = Context.make(CurrentRegistry, registry).pipe(
      Context.add(Clock.Clock, clock),
      Context.add(Layer.CurrentMemoMap, Layer.makeMemoMapUnsafe())
    )
    return Effect.gen(function* () {
      const services = yield* Layer.build(subject.layer ? Layer.provide(subject.layer, layer) : layer)
      const protector = yield* Effect.provideContext(subject, services)
      const engines = registry.members.filter((member) => member instanceof Engine)
      yield* refuseOutsiders(protector, engines)
      return clientOf(protector, engines, clock)
    }).pipe(Effect.provideContext(ownProgram))
  })
