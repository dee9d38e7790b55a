// Runs Effects for callers who hold promises and signals.
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { PolicyClosed } from "../errors.ts"
import { type Interruptible, interruptOnAbort } from "./aborts.ts"
import { holdProcess, releaseProcess } from "./clock.ts"
import { errorOf } from "./plain.ts"

/** Only an abort, or the closing of the policy called `name`, interrupts a call. */
export const toPromise = <A>(
  name: string,
  signal: AbortSignal | undefined,
  start: (onExit: (exit: Exit.Exit<unknown, unknown>) => void) => Interruptible
): Promise<A> =>
  new Promise((resolve, reject) => {
    if (signal?.aborted) return reject(signal.reason)
    let ended = false
    let stopListening: (() => void) | undefined
    holdProcess()
    const call = start((exit) => {
      ended = true
      stopListening?.()
      releaseProcess()
      if (Exit.isSuccess(exit)) return resolve(exit.value as A)
      if (signal?.aborted) return reject(signal.reason)
      reject(Cause.hasInterruptsOnly(exit.cause) ? new PolicyClosed(name) : errorOf(exit.cause))
    })
    if (signal && !ended) stopListening = interruptOnAbort(call, signal)
  })

export const runToPromise = <A>(
  name: string,
  effect: Effect.Effect<A, unknown>,
  context: Context.Context<never>,
  signal?: AbortSignal
): Promise<A> =>
  toPromise(name, signal, (onExit) => {
    const fiber = Effect.runForkWith(context)(effect)
    fiber.addObserver(onExit)
    return fiber
  })
