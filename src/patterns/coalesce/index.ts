import { type Definition, Position } from "../../extend/Pattern.ts"
import { Coalescer } from "./Coalescer.ts"

export const coalesce: Definition<unknown, Coalescer> = {
  name: "coalesce",
  position: Position.coalesce,
  make: () => new Coalescer()
}
