import type { Engine } from "./Engine.ts"

/** The engine behind a public value. It is not in the public types. */
export const EngineKey: unique symbol = Symbol.for("effect-resilience/Engine")

export const withEngine = <Value extends object>(engine: Engine, value: Value): Value =>
  Object.assign(value, { [EngineKey]: engine })

/** For adapters: the engine of a policy, or of a standalone pattern. */
export const engineOf = (value: { readonly protect: unknown }): Engine => Reflect.get(value, EngineKey)
