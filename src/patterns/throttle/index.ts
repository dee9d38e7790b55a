import { type Definition, Position } from "../../extend/Pattern.ts"
import { metrics } from "./metrics.ts"
import { options, type ThrottleSettings } from "./options.ts"
import { Throttle, type ThrottleSnapshot } from "./Throttle.ts"

export const throttle: Definition<ThrottleSettings, Throttle, ThrottleSnapshot> = {
  name: options.name,
  options,
  position: Position.throttle,
  metrics,
  make: (self) => new Throttle(self)
}
