import { type Definition, Position } from "../../extend/Pattern.ts"
import { Bulkhead, type BulkheadSnapshot } from "./Bulkhead.ts"
import { metrics } from "./metrics.ts"
import { type BulkheadSettings, options } from "./options.ts"

export const bulkhead: Definition<BulkheadSettings, Bulkhead, BulkheadSnapshot> = {
  name: options.name,
  options,
  position: Position.bulkhead,
  metrics,
  make: (self) => new Bulkhead(self)
}
