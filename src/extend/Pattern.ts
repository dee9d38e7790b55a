/** Patterns of your own, on the contract that the built-in ones use. */
import { type Fields, type InputOf, type SettingsOf, section } from "../internal/options/section.ts"
import type { Driver, Guard } from "./contract.ts"
import type { Definition, Instance, Metric, Pattern, Self } from "./Definition.ts"

export { nowOf } from "../../schedules/internal/time.ts"
export { priorities, type Rank } from "../internal/caller.ts"
export { KeyedState, KeyTable } from "../internal/collections/KeyTable.ts"
export { firstError } from "../internal/errors.ts"
export type { Event } from "../internal/events.ts"
export type { Origin } from "../internal/Hub.ts"
export { makeTimer, type Timer, timerSlack } from "../internal/time/Timers.ts"
export type {
  AnyEffect,
  AnyExit,
  AttemptOptions,
  Call,
  Cost,
  Decision,
  Drive,
  Driver,
  Guard,
  Next,
  Permit,
  Result,
  RunningPolicy
} from "./contract.ts"
export { type Definition, type Instance, type Metric, type Pattern, Position, type Self } from "./Definition.ts"
export { makeError, Refusal, RefusalCache, refuse, retryAfterField } from "./Refusal.ts"
export { Waiter } from "./Waiter.ts"

export interface Declared<Options extends Fields, Role, Snapshot> {
  /** Names its options in configuration, and its part of a snapshot. In camel case. */
  readonly name: string
  readonly options?: Options
  /** `Position.call` to run once for each call. Default: `Position.attempt`, once for each attempt. */
  readonly position?: number
  /** Whether it may start a second attempt of a call. The policy must then say whether its calls are `idempotent`. */
  readonly repeats?: boolean
  /** Runs once for each policy that lists the pattern. */
  make(self: Self<SettingsOf<Options>>): Role & Instance<Snapshot>
  readonly metrics?: ReadonlyArray<Metric<NoInfer<Snapshot>, SettingsOf<Options>>>
}

/** Takes the pattern's options, and gives an entry for a policy's `patterns`. */
export interface Factory<Input, E> {
  (...options: object extends Input ? [options?: Input] : [options: Input]): Pattern<E>
  /** By which a policy file, and `check`, know its options. */
  readonly definition: Definition
}

const define = <Options extends Fields>(declared: Declared<Options, object, unknown>): Factory<object, never> => {
  const options = section(declared.name, declared.options ?? {}, { repeats: declared.repeats })
  const definition = { ...declared, options } as Definition
  return Object.assign((options: object = {}) => ({ definition, options }), { definition })
}

/**
 * A pattern that admits, delays or refuses. The engine calls a permit's `leave` exactly once, however the call ends.
 *
 * ```ts
 * const paused = Pattern.guard({
 *   name: "paused",
 *   options: { on: Options.withDefault(Options.flag, false) },
 *   make: (self) => ({ enter: () => (self.settings.on ? Pattern.refuse(new Paused()) : undefined) })
 * })
 * Policy.make({ name: "mail", patterns: [paused()] })
 * ```
 */
export const guard = define as <Options extends Fields = Record<never, never>, E = never, Snapshot = undefined>(
  declared: Declared<Options, Guard<E>, Snapshot>
) => Factory<InputOf<Options>, E>

/**
 * A pattern that decides which attempts run, when, and under which key. `next(call)` is one attempt.
 *
 * ```ts
 * const byRegion = Pattern.driver({ name: "byRegion", make: () => ({ run: (call, next) => next(call, { key: region() }) }) })
 * ```
 */
export const driver = define as <Options extends Fields = Record<never, never>, E = never, Snapshot = undefined>(
  declared: Declared<Options, Driver<E>, Snapshot>
) => Factory<InputOf<Options>, E>
