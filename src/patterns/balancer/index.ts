import { type Definition, Position } from "../../extend/Pattern.ts"
import { metrics } from "./metrics.ts"
import { type BalancerSettings, options } from "./options.ts"
import { Router } from "./Router.ts"
import type { BalancerSnapshot } from "./snapshot.ts"

export const balancer: Definition<BalancerSettings, Router, BalancerSnapshot> = {
  name: options.name,
  options,
  position: Position.balancer,
  metrics,
  make: (self) => new Router(self)
}
