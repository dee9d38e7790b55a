// Tells what goes on beside a policy's calls, such as a download or a consumer, that the policy has closed.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Engine } from "../engine/Engine.ts"

const listenersOf = new WeakMap<Engine, Set<() => void>>()

/** A policy's events end when it closes. One reader serves every listener, since each reader adds to an event's cost. */
const watch = (engine: Engine): Set<() => void> => {
  const listeners = new Set<() => void>()
  listenersOf.set(engine, listeners)
  Effect.runFork(Stream.runDrain(engine.events.stream(() => undefined))).addObserver(() => {
    for (const listener of listeners) listener()
    listeners.clear()
  })
  return listeners
}

/** Calls `listener` once, and now if the policy has closed already. It must not throw. Returns the way to stop. */
export const onClose = (engine: Engine, listener: () => void): (() => void) => {
  if (engine.closed) {
    listener()
    return () => {}
  }
  const listeners = listenersOf.get(engine) ?? watch(engine)
  listeners.add(listener)
  return () => void listeners.delete(listener)
}
