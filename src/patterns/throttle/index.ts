import { type Definition, Position } from "../../extend/Pattern.ts"
import { options, type ThrottleSettings } from "./options.ts"
import { Throttle, type ThrottleSnapshot } from "./Throttle.ts"

export const throttle: Definition<ThrottleSettings, Throttle, ThrottleSnapshot> = {
  name: options.name,
  options,
  position: Position.throttle,
  make: (self) => new Throttle(self)
}
