import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import { nowOf } from "../../extend/Pattern.ts"
import * as Tenant from "../../Tenant.ts"
import type { Breaker } from "./Breaker.ts"
import { type BreakerState, isTransition, type Transition } from "./events.ts"
import { type Mode, nameAt } from "./machine.ts"
import type { Time } from "./windows.ts"

/** Watching and steering a breaker. */
export interface Controls {
  /** As the current tenant, if there is one, would find it. Reading it changes nothing. */
  readonly state: Effect.Effect<BreakerState>
  /** From when the stream is run. The move to `HalfOpen` is reported when the first probe arrives. */
  readonly transitions: Stream.Stream<Transition>
  /** Waits until a call would be let through. It takes no probe slot, so another caller may get there first. */
  readonly awaitAllowed: Effect.Effect<void>
  /** Refuses every call until `reset`. */
  readonly forceOpen: Effect.Effect<void>
  /** Lets every call through and records nothing, until `reset`. */
  readonly disable: Effect.Effect<void>
  /** Records as usual but never opens, until `reset`. */
  readonly metricsOnly: Effect.Effect<void>
  /** Closes it, forgets its records, and makes it automatic again. */
  readonly reset: Effect.Effect<void>
}

const awaitAllowed = ({ circuits, self }: Breaker, key: string | undefined, tenant: string | undefined, time: Time) =>
  Effect.acquireUseRelease(
    Effect.sync(() => circuits.acquire(key, time)),
    Effect.fnUntraced(function* (shared) {
      const refusing = () => [shared, circuits.peekTenant(key, tenant)].find((one) => one?.admits(time) === false)
      for (let circuit = refusing(); circuit; circuit = refusing()) {
        if (self.policy.closed) return yield* Effect.interrupt
        const { state } = circuit
        const changed = circuit.nextChange().await
        yield* state._tag === "Open" ? Effect.timeoutOption(changed, Math.ceil(state.until - time.now())) : changed
        // The latch opens in the middle of a transition. Let that finish before anyone calls.
        yield* Effect.yieldNow
      }
    }),
    (circuit) => Effect.sync(() => circuits.release(circuit))
  )

const stateOf = ({ circuits }: Breaker, key: string | undefined, tenant: string | undefined, time: Time) => {
  const shared = circuits.keys.peek(key)
  const name = shared ? nameAt(shared.state, time.now()) : circuits.mode
  const own = name === "Closed" ? circuits.peekTenant(key, tenant) : undefined
  return own ? nameAt(own.state, time.now()) : name
}

const asCaller = <A>(use: (tenant: string | undefined, time: Time) => Effect.Effect<A>): Effect.Effect<A> =>
  Effect.clockWith((clock) => Effect.flatMap(Tenant.current, (tenant) => use(tenant, { now: () => nowOf(clock) })))

/** With no key, reads the state of calls that have none, but steers and reports the transitions of every key. */
const controlsOf = (breaker: Breaker, key?: string): Controls => {
  const enter = (mode: Mode): Effect.Effect<void> =>
    asCaller((_, time) =>
      Effect.sync(() =>
        key === undefined ? breaker.setMode(mode, "Manual", time) : breaker.setKeyMode(key, mode, "Manual", time)
      )
    )
  return {
    state: asCaller((tenant, time) => Effect.succeed(stateOf(breaker, key, tenant, time))),
    transitions: breaker.self.policy.events.stream((event) =>
      isTransition(event) && (key === undefined || event.key === key) ? event : undefined
    ),
    awaitAllowed: asCaller((tenant, time) =>
      tenant === undefined && breaker.circuits.keys.peek(key)?.admits(time)
        ? Effect.void
        : awaitAllowed(breaker, key, tenant, time)
    ),
    forceOpen: enter("ForcedOpen"),
    disable: enter("Disabled"),
    metricsOnly: enter("MetricsOnly"),
    reset: enter("Closed")
  }
}

export interface KeyedControls extends Controls {
  /** The breaker of one key. Without this, `state` is that of calls with no key, and the rest covers every key. */
  readonly forKey: (key: string) => Controls
}

export const keyedControlsOf = (breaker: Breaker): KeyedControls => ({
  ...controlsOf(breaker),
  forKey: (key) => controlsOf(breaker, key)
})
