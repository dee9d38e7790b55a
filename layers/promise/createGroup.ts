import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { constVoid } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import { Extension, Options } from "../../src/extend/index.ts"
import type * as Observability from "../observability/Observability.ts"
import type * as RedisSharing from "../redis/RedisSharing.ts"
import { makeBalancer } from "./internal/balancer.ts"
import { defaultEnvironment, open } from "./internal/build.ts"
import { makePolicy } from "./internal/policy.ts"
import { runToPromise } from "./internal/run.ts"
import type { GroupOptions, MetricsOptions, RedisOptions } from "./options.ts"
import type { Group } from "./types.ts"

const observe = (options: MetricsOptions) =>
  Effect.flatMap(
    Effect.promise(() => import("../observability/Observability.ts")),
    ({ layer }) => Layer.build(layer({ logs: false, ...options } as Observability.Options))
  )

const share = Effect.fnUntraced(function* ({ url, tls, ...options }: RedisOptions) {
  const { RedisConnection, RedisSharing } = yield* Effect.promise(() => import("../redis/index.ts"))
  const client = RedisConnection.layer({ url, tls })
  const built = yield* Layer.build(RedisSharing.layer({ ...options, client } as RedisSharing.Options))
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

  const start = Effect.gen(function* () {
    const registry = yield* Layer.build(Extension.registryLayer)
    const context = Context.merge(defaultEnvironment.context, registry).pipe(
      Context.add(Metric.MetricRegistry, new Map())
    )
    const scope = yield* Effect.scope
    // Forked first, so that it closes after the policies.
    const load = Scope.provide(
      Effect.andThen(observe(metrics), redis ? share(redis) : Effect.undefined),
      yield* Scope.fork(scope)
    )
    return { context, scope, loading: Fiber.runIn(Effect.runForkWith(context)(load), scope) }
  })
  const { value, close } = open(start, defaultEnvironment)
  const { context, scope, loading } = value
  const loaded = Fiber.join(loading)
  const environment = {
    context,
    scope,
    get starting() {
      return loading.pollUnsafe()?._tag === "Success" ? undefined : loaded
    }
  }
  const whenLoaded = <A>(effect: Effect.Effect<A, unknown>): Promise<A> => runToPromise("group", effect, context)

  return {
    createPolicy: (options) => makePolicy(options, environment),
    createBalancer: (options) => makeBalancer(options, environment),
    ready: () => whenLoaded(Effect.map(loaded, constVoid)),
    prometheus: () => whenLoaded(Effect.map(loaded, () => PrometheusMetrics.formatUnsafe(context))),
    isSharing: () =>
      whenLoaded(
        Effect.flatMap(loaded, (shared) =>
          shared ? Effect.map(shared.status, ({ sharing }) => sharing) : Effect.succeed(false)
        )
      ),
    close
  }
}
