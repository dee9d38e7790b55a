import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import { Extension, Options } from "../../src/extend/index.ts"
import type { Options as ObservabilityOptions } from "../observability/Observability.ts"
import type { Options as SharingOptions } from "../redis/RedisSharing.ts"
import { makeBalancer } from "./internal/balancer.ts"
import { defaultEnvironment, type Environment } from "./internal/build.ts"
import { makePolicy } from "./internal/policy.ts"
import { runToPromise } from "./internal/run.ts"
import type { GroupOptions, MetricsOptions, RedisOptions } from "./options.ts"
import type { Group } from "./types.ts"

const observe = Effect.fnUntraced(function* (options: MetricsOptions) {
  const { layer, Observability } = yield* Effect.promise(() => import("../observability/Observability.ts"))
  const built = yield* Layer.build(layer({ logs: false, ...options } as ObservabilityOptions))
  return Context.get(built, Observability)
})

const share = Effect.fnUntraced(function* ({ url, tls, ...options }: RedisOptions) {
  const { RedisConnection, RedisSharing } = yield* Effect.promise(() => import("../redis/index.ts"))
  const client = RedisConnection.layer({ url, tls })
  const built = yield* Layer.build(RedisSharing.layer({ ...options, client } as SharingOptions))
  return Context.get(built, RedisSharing.Sharing)
})

/** Each Layer checks its own options, once it has loaded. */
const section = Options.field("an object", false, (input) => (Options.isSection(input) ? input : undefined))
const sections = Options.group({ metrics: section, redis: section })

/**
 * Policies and balancers that are observed together, and may share their limits and breakers with other processes.
 * There is nothing to await: calls wait until what the group needs has loaded.
 *
 * ```ts
 * const group = createGroup({ redis: { url, expectedReplicas: 3 } })
 * const risk = group.createPolicy({ name: "risk", rateLimit: { limit: 100, per: "1 second" } })
 * ```
 */
export const createGroup = (options: GroupOptions = {}): Group => {
  const { metrics = {}, redis } = options
  const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined))
  Result.getOrThrow(Options.checkOptions("createGroup", sections, given))

  const { context } = defaultEnvironment
  const scope = Scope.makeUnsafe()
  // Forked first, so that it closes after the members.
  const layers = Scope.forkUnsafe(scope)
  const services = Effect.runSync(Scope.provide(Layer.build(Extension.registryLayer), layers)).pipe(
    Context.merge(context),
    Context.add(Metric.MetricRegistry, new Map())
  )
  const load = Effect.all({ observed: observe(metrics), shared: redis ? share(redis) : Effect.undefined })
  const loaded = Fiber.join(Fiber.runIn(Effect.runForkWith(services)(Scope.provide(load, layers)), layers))
  const environment: Environment = {
    context,
    scope,
    join: (member) =>
      Effect.provideContext(
        Effect.flatMap(Extension.registry, (registry) => Effect.andThen(registry.join(member), loaded)),
        services
      )
  }
  const run = <A>(effect: Effect.Effect<A, unknown>): Promise<A> => runToPromise("group", effect, context)

  return {
    createPolicy: (options) => makePolicy(options, environment),
    createBalancer: (options) => makeBalancer(options, environment),
    ready: () => run(Effect.asVoid(loaded)),
    prometheus: () => run(Effect.flatMap(loaded, ({ observed }) => observed.prometheus)),
    isSharing: async () => {
      const { shared } = await run(loaded)
      return shared !== undefined && (await run(shared.status)).sharing
    },
    close: () => run(Scope.close(scope, Exit.void))
  }
}
