// The breaker's states and decisions. It knows nothing of fibers, timers or events.
import type { BreakerState, TransitionReason } from "./events.ts"
import type { BreakerSettings } from "./options.ts"
import { makeWindow, Window } from "./windows.ts"

export type State =
  | { readonly _tag: "Closed" | "MetricsOnly"; readonly window: Window }
  /** `window` is the one that opened it, kept for the metrics. */
  | { readonly _tag: "Open"; readonly window: Window; readonly until: number }
  | { readonly _tag: "HalfOpen"; readonly window: Window; readonly probesTaken: number }
  | { readonly _tag: "ForcedOpen" | "Disabled"; readonly window: Window }

/** The states that an operator can choose. */
export type Mode = BreakerSettings["initialState"]

export const enter = (mode: Mode, settings: BreakerSettings): State =>
  mode === "Closed" || mode === "MetricsOnly"
    ? { _tag: mode, window: makeWindow(settings.window) }
    : { _tag: mode, window: new Window() }

export const halfOpen = (): State => ({ _tag: "HalfOpen", window: new Window(), probesTaken: 0 })

/** Whether the breaker has made no transition between the two. Each stay in a state has a window of its own. */
export const isSameStay = (one: State, other: State): boolean => one.window === other.window && one._tag === other._tag

export const isTripped = (state: State): boolean => state._tag === "Open" || state._tag === "HalfOpen"

/** An open breaker moves on only when a call arrives, but reads as half-open once its wait is over. */
export const nameAt = (state: State, now: number): BreakerState =>
  state._tag === "Open" && now >= state.until ? "HalfOpen" : state._tag

export const admitsAll = (state: State): boolean =>
  state._tag === "Closed" || state._tag === "Disabled" || state._tag === "MetricsOnly"

export const admitsAt = (state: State, settings: BreakerSettings, now: number): boolean =>
  state._tag === "HalfOpen"
    ? state.probesTaken < settings.probes
    : admitsAll(state) || nameAt(state, now) === "HalfOpen"

/** How long a probe may run, if its attempt has this timeout. */
export const probeTimeout = (settings: BreakerSettings, timeout: number): number =>
  settings.probeFollowsTimeout && Number.isFinite(timeout)
    ? Math.max(settings.probeTimeout, timeout)
    : settings.probeTimeout

export const isSlow = ({ slowCall }: BreakerSettings, elapsed: number): boolean =>
  slowCall !== undefined && elapsed > slowCall.after

/** How many calls a verdict needs. */
export const quorum = (state: State, { window, minimumCalls, probes }: BreakerSettings): number =>
  state._tag === "HalfOpen"
    ? Math.min(minimumCalls, probes)
    : (window.consecutive ?? Math.min(minimumCalls, window.calls ?? minimumCalls))

/** Why the breaker should move, given what it has recorded. `"ProbesPassed"` closes it, and the others open it. */
export const verdict = (state: State, settings: BreakerSettings): TransitionReason | undefined => {
  const probing = state._tag === "HalfOpen"
  const { calls, failed, slow } = state.window
  if ((!probing && state._tag !== "Closed") || calls < quorum(state, settings)) return undefined
  if (!probing && settings.window.consecutive !== undefined) return "ConsecutiveFailures"
  if (failed / calls >= settings.failureRate) return "FailureRate"
  if (settings.slowCall !== undefined && slow / calls >= settings.slowCall.rate) return "SlowCallRate"
  return probing ? "ProbesPassed" : undefined
}
