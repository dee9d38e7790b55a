import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { BreakerState, Transition } from "../../Events.ts"
import type { Breaker } from "./Breaker.ts"
import { admitsAt, type Mode, nameAt } from "./machine.ts"

/** Watching and steering a breaker. */
export interface Controls {
  /** Reading it changes nothing. */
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

const awaitAllowed = (breaker: Breaker, key: string | undefined, clock: Clock.Clock): Effect.Effect<void> =>
  Effect.acquireUseRelease(
    Effect.sync(() => breaker.acquire(key, { now: () => nowOf(clock) })),
    Effect.fnUntraced(function* (circuit) {
      while (!admitsAt(circuit.state, breaker.settings, nowOf(clock))) {
        if (breaker.owner.closed) return yield* Effect.interrupt
        const { state } = circuit
        const changed = circuit.nextChange().await
        yield* state._tag === "Open" ? Effect.timeoutOption(changed, Math.ceil(state.until - nowOf(clock))) : changed
        // The latch opens in the middle of a transition. Let that finish before anyone calls.
        yield* Effect.yieldNow
      }
    }),
    (circuit) => Effect.sync(() => breaker.circuits.release(circuit))
  )

/** With no key, reads the state of calls that have none, but steers and reports the transitions of every key. */
export const controlsOf = (breaker: Breaker, key?: string): Controls => {
  const enter = (mode: Mode): Effect.Effect<void> =>
    Effect.map(Clock.Clock, (clock) => {
      const time = { now: () => nowOf(clock) }
      if (key === undefined) breaker.enter(mode, "Manual", time)
      else breaker.enterKey(key, mode, "Manual", time)
    })
  return {
    state: Effect.map(Clock.Clock, (clock) => {
      const circuit = breaker.peek(key, nowOf(clock))
      return circuit ? nameAt(circuit.state, nowOf(clock)) : breaker.mode
    }),
    transitions: breaker.owner.events.stream((event) =>
      event._tag === "Transition" && (key === undefined || event.key === key) ? event : undefined
    ),
    awaitAllowed: Effect.clockWith((clock) => awaitAllowed(breaker, key, clock)),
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
