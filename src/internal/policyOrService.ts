import * as Effect from "effect/Effect"
import type { Policy } from "../Policy.ts"

/** A policy, or the class that `Policy.Service` made, which then becomes a need. */
export type PolicyOrService<Failure, Needs> = Policy<Failure> | Effect.Effect<Policy<Failure>, never, Needs>

export const resolvePolicy = <Failure, Needs>(
  policy: PolicyOrService<Failure, Needs>
): Effect.Effect<Policy<Failure>, never, Needs> => (Effect.isEffect(policy) ? policy : Effect.succeed(policy))
