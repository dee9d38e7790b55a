import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Adapter, type Pattern } from "../../../src/extend/index.ts"
import type * as Policy from "../../../src/Policy.ts"
import type { PolicyEvent } from "../reports.ts"
import type { BreakerControls, Controls } from "../types.ts"
import { plainEvent } from "./plain.ts"

type Controlled = Pick<Policy.Policy<unknown>, "name" | "protect" | "snapshot" | "circuitBreaker">

/** Events come in the middle of a call's bookkeeping, which a listener must not re-enter. */
const deferred =
  (listener: (event: PolicyEvent) => unknown, context: Context.Context<never>) =>
  (event: Pattern.Event): void =>
    void Promise.resolve(plainEvent(event))
      .then(listener)
      .catch((error) =>
        Effect.runForkWith(context)(
          Effect.logError(`${event.policy}: a listener failed`, Adapter.withoutSecrets(Cause.die(error)))
        )
      )

const breakerControls = (
  breaker: NonNullable<Controlled["circuitBreaker"]>,
  context: Context.Context<never>
): BreakerControls => {
  const run = Effect.runSyncWith(context)
  const forKey = (key: string | undefined) => (key === undefined ? breaker : breaker.forKey(key))
  return {
    state: (key) => run(forKey(key).state),
    forceOpen: (key) => run(forKey(key).forceOpen),
    disable: (key) => run(forKey(key).disable),
    reset: (key) => run(forKey(key).reset)
  }
}

/** Adds the controls to `calls`. */
export const withControls = <Calls extends Pick<Controls, "close">>(
  calls: Calls,
  policy: Controlled,
  context: Context.Context<never>
): Calls & Controls => ({
  ...calls,
  name: policy.name,
  // Configuration can give an Effect program's policy its breaker later.
  get circuitBreaker() {
    return policy.circuitBreaker && breakerControls(policy.circuitBreaker, context)
  },
  snapshot: () => Effect.runSyncWith(context)(policy.snapshot),
  subscribe: (listener: (event: PolicyEvent) => unknown) =>
    Adapter.inspect(policy).events.listen(deferred(listener, context))
})
