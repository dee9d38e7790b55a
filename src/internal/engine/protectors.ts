import type * as Stream from "effect/Stream"
import type { PolicyEvent } from "../../Events.ts"
import type { CallOptions } from "../options/types.ts"
import { type Engine, noOptions } from "./Engine.ts"
import type { Protect, ProtectWith } from "./service.ts"

/** What every standalone pattern offers. */
export interface Protector<Options, Errors> {
  readonly name: string
  readonly protect: Protect<Errors>
  readonly protectWith: ProtectWith<Options, Errors>
  /** Its decisions, from when the stream is run. A slow reader loses the oldest, and never holds up a call. */
  readonly events: Stream.Stream<PolicyEvent>
}

export const protectorOf = <Errors>(engine: Engine): Protector<CallOptions, Errors> => ({
  name: engine.name,
  protect: (effect) => engine.run(effect, noOptions),
  protectWith: (options) => (effect) => engine.run(effect, options),
  events: engine.events.stream((event) => event)
})
