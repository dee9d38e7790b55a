import { type Definition, Position } from "../../extend/Pattern.ts"
import type { HedgeCounts } from "./events.ts"
import { Hedger } from "./Hedger.ts"
import { metrics } from "./metrics.ts"
import { type HedgeSettings, options } from "./options.ts"

export const hedge: Definition<HedgeSettings, Hedger, Readonly<HedgeCounts>> = {
  name: options.name,
  options,
  position: Position.hedge,
  metrics,
  make: (self) => new Hedger(self)
}
