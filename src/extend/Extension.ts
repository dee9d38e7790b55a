/** Layers that extend every policy of a program, as configuration, metrics, Redis and fault injection do. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../Errors.ts"
import { Engine } from "../engine/Engine.ts"
import { type Member, registry } from "../internal/Registry.ts"

export type { Slot } from "../engine/Slot.ts"
export { Hub } from "../internal/Hub.ts"
export { type Member, registry, registryLayer } from "../internal/Registry.ts"

/** A running policy or standalone pattern, with the means to extend it. */
export type Policy = Engine

export const isPolicy = (member: Member): member is Policy => member instanceof Engine

/**
 * Runs `extend` for each policy, whichever is built first. Its scope closes when the policy or the Layer goes. Merge
 * `registryLayer` into the Layer, so that policies which are made above it are found too.
 *
 * ```ts
 * Extension.forEachPolicy((policy) => policy.attach({ enter: () => ({ leave: record }) }, Pattern.Position.observer))
 * ```
 */
export const forEachPolicy = (
  extend: (policy: Policy) => Effect.Effect<void, InvalidPolicy, Scope.Scope>
): Effect.Effect<void, InvalidPolicy, Scope.Scope> =>
  Effect.flatMap(registry, (found) => found.extend((member) => (isPolicy(member) ? extend(member) : Effect.void)))
