import { type Definition, Position } from "../../extend/Pattern.ts"
import type { HedgeCounts } from "./events.ts"
import { Hedger } from "./Hedger.ts"
import { type HedgeSettings, options } from "./options.ts"

export const hedge: Definition<HedgeSettings, Hedger, Readonly<HedgeCounts>> = {
  name: options.name,
  options,
  position: Position.hedge,
  make: (self) => new Hedger(self)
}
