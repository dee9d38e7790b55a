import { type Definition, Position } from "../../extend/Pattern.ts"
import { Coalescer } from "./Coalescer.ts"
import { metrics } from "./metrics.ts"

export const coalesce: Definition<unknown, Coalescer, number> = {
  name: "coalesce",
  position: Position.coalesce,
  metrics,
  make: () => new Coalescer()
}
