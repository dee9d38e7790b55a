import { type Definition, Position } from "../../extend/Pattern.ts"
import { options, type PacingSettings } from "./options.ts"
import { Pacer, type PacingSnapshot } from "./Pacer.ts"

export const pacing: Definition<PacingSettings, Pacer, PacingSnapshot> = {
  name: options.name,
  options,
  // Inside the breaker and retry in either order, so that neither hears of a refusal that waiting has mended.
  position: Position.breakerWithinRetries + 1,
  make: (self) => new Pacer(self),
  metrics: [
    {
      type: "gauge",
      name: "pacing_waiting_calls",
      help: "Calls that are waiting for the dependency's quota.",
      read: ({ waiting }) => waiting
    },
    {
      type: "counter",
      name: "pacing_slow_downs_total",
      help: "Attempts that the dependency answered by telling us to slow down.",
      read: ({ slowDowns }) => slowDowns
    }
  ]
}
