// The public value of a policy or a standalone pattern, and the way back from it to its engine.
import type * as Stream from "effect/Stream"
import { fieldOf } from "../../schedules/internal/failures.ts"
import { InvalidPolicy } from "../Errors.ts"
import type { RunOptions } from "../extend/contract.ts"
import type { Protect, ProtectWith, UserEffect } from "../internal/service.ts"
import type { Engine } from "./Engine.ts"

/** What every standalone pattern offers. */
export interface Protector<Options, Errors, Event> {
  readonly name: string
  readonly protect: Protect<Errors>
  readonly protectWith: ProtectWith<Options, Errors>
  /** Its decisions, from when the stream is run. A slow reader loses the oldest, and never holds up a call. */
  readonly events: Stream.Stream<Event>
}

/** By the functions, and not by the object, so that a copy with a function of its own is not taken for the original. */
const engines = new WeakMap<object, Engine>()

const noOptions: RunOptions = {}

export const protectorOf = <Errors, Event>(
  engine: Engine,
  runWith = (work: UserEffect, options: RunOptions): UserEffect => engine.run(work, options)
): Protector<RunOptions, Errors, Event> => {
  const protect: Protect<Errors> = (work) => engine.run(work, noOptions)
  const protectWith = (options: RunOptions) => ((work) => runWith(work, options)) as Protect<Errors>
  engines.set(protect, engine).set(protectWith, engine)
  return { name: engine.name, protect, protectWith, events: engine.events.stream((event) => event as Event) }
}

/** The engine of a policy or a standalone pattern, or undefined for any other value. */
export const findEngine = (value: unknown): Engine | undefined => {
  const engine = engines.get(fieldOf(value, "protect") as object)
  return engine === engines.get(fieldOf(value, "protectWith") as object) ? engine : undefined
}

export const engineOf = (value: { readonly name: string; readonly protect: unknown }): Engine => {
  const engine = findEngine(value)
  if (engine) return engine
  const allowed =
    "the policy's own, since an adapter would bypass another. To add behaviour, list a pattern in `patterns`"
  throw new InvalidPolicy({ policy: value.name, problems: [{ option: "protect", value: "replaced", allowed }] })
}
