import { type Definition, Position } from "../../extend/Pattern.ts"
import { Breaker } from "./Breaker.ts"
import { metrics } from "./metrics.ts"
import { type BreakerSettings, options } from "./options.ts"
import type { BreakerSnapshot } from "./snapshot.ts"

export const circuitBreaker: Definition<BreakerSettings, Breaker, BreakerSnapshot> = {
  name: options.name,
  options,
  position: (policy) => {
    if (policy.has("balancer")) return Position.breakerPerTarget
    return policy.settings.order === "retry-outside" ? Position.breakerWithinRetries : Position.breakerAroundRetries
  },
  metrics,
  make: (self) => new Breaker(self)
}
