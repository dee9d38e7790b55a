import { type Definition, Position } from "../../extend/Pattern.ts"
import { Limiter } from "./Limiter.ts"
import { metrics } from "./metrics.ts"
import { options, type RateLimitSettings } from "./options.ts"
import type { RateLimitSnapshot } from "./snapshot.ts"

export const rateLimit: Definition<RateLimitSettings, Limiter, RateLimitSnapshot> = {
  name: options.name,
  options,
  position: Position.rateLimit,
  metrics,
  make: (self) => new Limiter(self)
}
