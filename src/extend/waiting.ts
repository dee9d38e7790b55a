// For workers that keep a message until a policy admits it.
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { CircuitOpen } from "../Errors.ts"
import { carriedError } from "../internal/errors.ts"
import * as Outcome from "../Outcome.ts"

interface Breaker {
  readonly awaitAllowed: Effect.Effect<void>
}

interface WithBreaker {
  readonly circuitBreaker: (Breaker & { readonly forKey: (key: string) => Breaker }) | undefined
}

/** For a refusal that names no wait, such as a full bulkhead's. */
const defaultWait = 100

/** A limit may be raised meanwhile, so a refusal that names a longer wait is asked again after this. */
const maxWait = 60_000

/** Waits until the policy's breaker, if it has one, would let a call with this key through. */
export const awaitAllowed = (policy: WithBreaker, key: string | undefined): Effect.Effect<void> =>
  Effect.suspend(() => {
    const breaker = policy.circuitBreaker
    return (key === undefined ? breaker : breaker?.forKey(key))?.awaitAllowed ?? Effect.void
  })

/** Waits until a call that the policy has refused is worth making again. */
export const waitOutRefusal = (policy: WithBreaker, key: string | undefined, refusal: unknown): Effect.Effect<void> => {
  // A breaker may close before its `retryAfter`, so it is watched instead.
  const asked = carriedError(refusal) instanceof CircuitOpen ? undefined : Outcome.read(Exit.fail(refusal)).retryAfter
  return Effect.andThen(Effect.sleep(Math.min(Math.max(1, asked ?? defaultWait), maxWait)), awaitAllowed(policy, key))
}
