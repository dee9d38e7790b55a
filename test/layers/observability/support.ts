import { Data, Effect, Layer, Logger, Metric, References } from "effect"
import { PrometheusMetrics } from "effect/observability"
import { Observability } from "effect-resilience/layers/observability"

export class Down extends Data.TaggedError("Down")<{ readonly message: string }> {}

export const down = Effect.fail(new Down({ message: "card 4111 was declined" }))

/** Opens after 3 failures in a row, for 10 s, and closes after one probe. */
export const quickBreaker = { window: { calls: 3 }, minimumCalls: 3, openFor: "10 seconds", probes: 1 } as const

export const times = <R>(count: number, effect: Effect.Effect<unknown, unknown, R>) =>
  Effect.replicateEffect(Effect.exit(effect), count, { discard: true })

export const ownMetrics = () => Layer.sync(Metric.MetricRegistry, () => new Map())

export type Line = Record<string, unknown>

/** The Layer under test, with metrics of its own, and logs that go to `lines`. */
export const observed = (options?: Observability.Options, lines: Array<Line> = []) => {
  const logger = Logger.make(({ message, logLevel, fiber }) => {
    lines.push({ message: String(message), level: logLevel, ...fiber.getRef(References.CurrentLogAnnotations) })
  })
  return Observability.layer(options).pipe(Layer.provideMerge([ownMetrics(), Logger.layer([logger])]))
}

/** Every sample that Prometheus would be given, by its name and labels. */
export const scrape = Effect.map(PrometheusMetrics.format(), (text) =>
  Object.fromEntries(Array.from(text.matchAll(/^([^#\n].*) (\S+)$/gm), ([, series, value]) => [series, Number(value)]))
)
