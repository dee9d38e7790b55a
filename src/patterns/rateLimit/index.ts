import { type Definition, Position } from "../../extend/Pattern.ts"
import { MemoryLimiter } from "./MemoryLimiter.ts"
import { metrics } from "./metrics.ts"
import { options, type RateLimitSettings } from "./options.ts"
import type { RateLimitSnapshot } from "./snapshot.ts"

export const rateLimit: Definition<RateLimitSettings, MemoryLimiter, RateLimitSnapshot> = {
  name: options.name,
  options,
  position: Position.rateLimit,
  metrics,
  make: (self) => new MemoryLimiter(self)
}
