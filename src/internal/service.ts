import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../Errors.ts"
import { registryLayer } from "./Registry.ts"

/** An effect whose types are restored at the public surface. */
export type UserEffect = Effect.Effect<unknown, unknown, unknown>

/** Takes the effect and ignores further arguments, so that it can follow the body in `Effect.fn`. */
export type Protect<Errors, Needs = never> = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  ...ignored: ReadonlyArray<unknown>
) => Effect.Effect<A, E | Errors, R | Needs>

export type ProtectWith<Options, Errors, Needs = never> = (options: Options) => Protect<Errors, Needs>

/** A service's options, or an Effect that gives them. */
export type OptionsOr<Options, E, R> = Options | Effect.Effect<Options, E, R>

/** The class that a pattern's `Service` returns. */
export interface PatternClass<Self, Name extends string, Shape, Options, Errors, E, R>
  extends Context.ServiceClass<Self, `${Name}#${number}`, Shape> {
  /** Holds the state. Provide it once, at the root. */
  readonly layer: Layer.Layer<Self, InvalidPolicy | E, Exclude<R, Scope.Scope>>
  readonly protect: Protect<Errors, Self>
  readonly protectWith: ProtectWith<Options, Errors, Self>
}

interface AnyProtector {
  protect(effect: UserEffect): UserEffect
  protectWith(options: never): (effect: UserEffect) => UserEffect
}

let services = 0

/** The number keeps two services of one name apart: a write must never get the policy that was meant for reads. */
export const uniqueKey = <Name extends string>(name: Name): `${Name}#${number}` => `${name}#${++services}`

const DeclaredOptions = Symbol("effect-resilience/DeclaredOptions")

/** What a service's class was declared with, unless it takes an Effect to find out. */
export const declaredOptions = (service: object): unknown => Reflect.get(service, DeclaredOptions)

/** The implementation behind every `Service`. Each module states the precise type of the result. */
export const makeService =
  (make: (options: never) => Effect.Effect<AnyProtector, InvalidPolicy, Scope.Scope>) =>
  () =>
  (name: string, options: unknown = {}): never => {
    const key = Context.Service<unknown, AnyProtector>(uniqueKey(name))
    const given = Effect.isEffect(options) ? options : Effect.succeed(options)
    const made = Effect.flatMap(given, (options) => make({ ...(options as object), name } as never))
    return Object.assign(key, {
      [DeclaredOptions]: Effect.isEffect(options) ? undefined : options,
      layer: Layer.provideMerge(Layer.effect(key, made), registryLayer),
      protect: (effect: UserEffect) => key.use((protector) => protector.protect(effect)),
      protectWith: (options: never) => (effect: UserEffect) =>
        key.use((protector) => protector.protectWith(options)(effect))
    }) as never
  }
