import { makeBalancer } from "./internal/balancer.ts"
import { defaultEnvironment } from "./internal/build.ts"
import type { BalancerOptions } from "./options.ts"
import type { Balancer } from "./types.ts"

/**
 * A policy over several replicas or providers. Each attempt goes to a target that is healthy and not busy.
 *
 * ```ts
 * const inventory = createBalancer({ ...adaptive, name: "inventory", idempotent: true, targets: [a, b] })
 * await inventory.run((target, { signal }) => stockAt(target, { signal }))
 * ```
 */
export const createBalancer = <Target>(options: BalancerOptions<Target>): Balancer<Target> =>
  makeBalancer(options, defaultEnvironment)
