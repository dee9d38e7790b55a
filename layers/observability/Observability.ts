/** One Layer that turns on metrics, events, logs and traces for every policy in the program. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import * as Stream from "effect/Stream"
import { InvalidPolicy } from "../../src/Errors.ts"
import { Extension, Options as Fields } from "../../src/extend/index.ts"
import { readOptions, text } from "../internal/options.ts"
import type { RecentEvent } from "./events/Journal.ts"
import { observers } from "./watch/handle.ts"
import { type Event, Observer } from "./watch/Observer.ts"
import { type Health, healthOf, type PolicyState, type State, stateOf } from "./watch/state.ts"

export type { Event, Health, PolicyState, RecentEvent, State }

export interface Options {
  /** What every metric's name starts with. `"resilience4j"` gives Resilience4j's names. Default: `"resilience"`. */
  readonly prefix?: string | undefined
  /** The upper bounds of the duration histograms' buckets. Default: 12 from 1 ms to 10 s. */
  readonly buckets?: ReadonlyArray<Duration.Input> | undefined
  /** How many entries `recentEvents` keeps. Default: 500. */
  readonly recentEvents?: number | undefined
  /** How many policies at once get metrics and a place on the dashboard. More are warned of. Default: 1,000. */
  readonly maxPolicies?: number | undefined
  /** Whether to log transitions and fallbacks. Default: `true`. */
  readonly logs?: boolean | undefined
}

export interface Service {
  /** Every policy's decisions, from when it is run. A reader more than 1,024 behind loses the oldest. */
  readonly events: Stream.Stream<Event>
  /** Oldest first. Like events of one policy within 10 s are one entry, with a count. */
  readonly recentEvents: Effect.Effect<ReadonlyArray<RecentEvent>>
  readonly state: Effect.Effect<State>
  /** What needs attention and why, as the dashboard says it, for the details of a health check. */
  readonly health: Effect.Effect<Health>
  /** Every metric, in Prometheus's text format. */
  readonly prometheus: Effect.Effect<string>
}

export class Observability extends Context.Service<Observability, Service>()("effect-resilience/Observability") {}

const defaultBuckets = [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000]
const maxBuckets = 100

const fields = {
  prefix: text("letters, digits and _, starting with a letter", /^[a-z]\w*$/i),
  buckets: Fields.field(`a list of 1 to ${maxBuckets} durations above 0`, false, (input) => {
    if (!Array.isArray(input) || input.length === 0 || input.length > maxBuckets) return undefined
    const millis = input.map(Fields.readPositiveMillis).filter((bound) => bound !== undefined)
    return millis.length === input.length ? millis : undefined
  }),
  recentEvents: Fields.whole(1, 10_000),
  maxPolicies: Fields.whole(1),
  logs: Fields.flag
}

const observed = new WeakSet<object>()

/** A second observer would count and log everything twice. */
const claim = (members: object) =>
  Effect.acquireRelease(
    Effect.suspend(() => {
      if (!observed.has(members)) return Effect.succeed(observed.add(members))
      const allowed = "one in a program; call Observability.layer() once, and use that Layer wherever it is needed"
      return new InvalidPolicy({
        policy: "Observability",
        problems: [{ option: "layer", value: "built twice", allowed }]
      })
    }),
    () => Effect.sync(() => observed.delete(members))
  )

const serviceOf = (observer: Observer): Service => {
  const subscribed = Effect.acquireRelease(
    Effect.sync(() => observer.subscribers++),
    () => Effect.sync(() => observer.subscribers--)
  )
  const service: Service = {
    events: Stream.unwrap(
      Effect.as(
        subscribed,
        observer.events.stream((event) => event)
      )
    ),
    recentEvents: Effect.sync(() => observer.recent.latest()),
    state: Effect.sync(() => stateOf(observer)),
    health: Effect.sync(() => healthOf(observer)),
    prometheus: Effect.sync(() => {
      for (const { metrics } of observer.policies.values()) metrics?.update()
      return PrometheusMetrics.formatUnsafe(observer.settings.context)
    })
  }
  observers.set(service, observer)
  return service
}

const make = Effect.fnUntraced(function* (options: Options) {
  const { buckets = defaultBuckets, ...given } = yield* readOptions("Observability", options, fields)
  const members = yield* Extension.registry
  yield* claim(members)
  const observer = new Observer({
    prefix: "resilience",
    recentEvents: 500,
    maxPolicies: 1000,
    logs: true,
    ...given,
    boundaries: Metric.boundariesFromIterable(
      buckets
        .map((millis) => millis / 1000)
        .filter(Number.isFinite)
        .sort((a, b) => a - b)
    ),
    context: yield* Effect.context<never>()
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => observer.events.close()))
  yield* observer.watchWithoutPolicy(members.eventsWithoutPolicy)
  yield* members.extend((member) => observer.watch(member))
  return serviceOf(observer)
})

/**
 * Watches every policy in the program, whether it is built before or after this Layer, above it or beside it. The
 * metrics are Effect `Metric`s, so any of Effect's exporters sends them.
 *
 * ```ts
 * program.pipe(Effect.provide(Layer.mergeAll(Risk.layer, Observability.layer())))
 * ```
 */
export const layer = (options: Options = {}): Layer.Layer<Observability, InvalidPolicy> =>
  Layer.provideMerge(Layer.effect(Observability, make(options)), Extension.registryLayer)
