import { type Definition, Position } from "../../extend/Pattern.ts"
import { Breaker } from "./Breaker.ts"
import { type BreakerSettings, options } from "./options.ts"
import type { BreakerSnapshot } from "./snapshot.ts"

export const circuitBreaker: Definition<BreakerSettings, Breaker, BreakerSnapshot> = {
  name: options.name,
  options,
  position: ({ settings }) =>
    settings.order === "retry-outside" ? Position.breakerWithinRetries : Position.breakerAroundRetries,
  make: (self) => new Breaker(self)
}
