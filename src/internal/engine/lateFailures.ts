// Tells whoever watches a policy of a stream or a body that failed after its call had returned.
import type * as Cause from "effect/Cause"
import type { Call, Host } from "./Call.ts"

type Listener = (call: Call, cause: Cause.Cause<unknown>) => void

const listeners = new WeakMap<Host, Listener>()

/** A policy has one listener at most. Returns the way to stop. */
export const onLateFailure = (host: Host, listener: Listener): (() => void) => {
  listeners.set(host, listener)
  return () => void listeners.delete(host)
}

/** One call may be reported more than once. */
export const reportLateFailure = (call: Call, cause: Cause.Cause<unknown>): void =>
  listeners.get(call.host)?.(call, cause)
