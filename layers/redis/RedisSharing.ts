/** Makes the rate limits and circuit breakers of every replica act as one, through Redis or Valkey. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redis from "effect/persistence/Redis"
import * as Random from "effect/Random"
import { InvalidPolicy } from "../../src/Errors.ts"
import * as Extension from "../../src/extend/Extension.ts"
import { pollBreakers } from "./breakers/poll.ts"
import { readRevisions, updateBreaker } from "./breakers/script.ts"
import { longestStartMillis, waitAtStart } from "./connection/start.ts"
import { chargeLimits } from "./limits/script.ts"
import { SharedPatterns } from "./SharedPatterns.ts"
import { readSettings, type WhenAway } from "./settings.ts"
import { ClientHolder } from "./store/ClientHolder.ts"
import { monitor } from "./store/monitor.ts"
import { SharedStore, type StoreCounts } from "./store/SharedStore.ts"

export type { WhenAway }

export interface Options<R = never> {
  /**
   * How to connect, such as `RedisConnection.layer({ url })`. It is built in the background, so a Redis that is down
   * never stops the program. Any other client is also built again when it breaks.
   */
  readonly client: Layer.Layer<Redis.Redis, unknown, R>
  /** How many processes share the limits. While Redis is away, each takes one part in this many. */
  readonly expectedReplicas: number
  /** How many replicas must open a breaker for all to open. Default: a quarter of them, and at least 2 if there are. */
  readonly quorum?: number | undefined
  /** What rate limits do without Redis: keep to this replica's share (the default), admit all, or refuse all. */
  readonly whenAway?: WhenAway | undefined
  /** How long Redis may take to answer before it counts as away. Default: 50 ms. */
  readonly timeout?: Duration.Input | undefined
  /** Starts every key. Services that must not share their limits each need their own. Default: `effect-resilience:`. */
  readonly prefix?: string | undefined
  /** The names of policies, limiters and breakers that stay in this process. */
  readonly except?: ReadonlyArray<string> | undefined
}

export interface Status extends Readonly<StoreCounts> {
  /** False while Redis is away. */
  readonly sharing: boolean
  readonly whenAway: WhenAway
}

/** Present where `layer` is. */
export class Sharing extends Context.Service<Sharing, { readonly status: Effect.Effect<Status> }>()(
  "effect-resilience/RedisSharing"
) {}

/** Whether this replica is sharing now, and its counters. Metrics and the dashboard show the same. */
export const status: Effect.Effect<Status, never, Sharing> = Sharing.use((sharing) => sharing.status)

/** Unlike a subscription, polling needs no second connection, and cannot miss what changed while this replica was away. */
const untilNextPoll = Effect.flatMap(Random.nextBetween(400, 500), Effect.sleep)

const make = Effect.fnUntraced(function* <R>(options: Options<R>) {
  const settings = yield* readSettings(options)
  const services = yield* Effect.context<R>()
  const tried = yield* Deferred.make<void, InvalidPolicy>()
  // No retry mends a client's wrong options, so they fail the start as this Layer's own do.
  const client = Layer.tapError(options.client, (error) =>
    error instanceof InvalidPolicy ? Deferred.fail(tried, error) : Effect.void
  )
  const holder = new ClientHolder(Layer.provide(client, Layer.succeedContext(services)))
  const store = yield* Effect.withFiberSucceed((fiber) => new SharedStore(holder.redis, settings, fiber))
  const patterns = new SharedPatterns(store)
  yield* Effect.addFinalizer(() => Effect.andThen(store.close, holder.close))

  // A process that is starting can make Redis seem slow, so after a failed health check the start waits for another.
  const stopWaiting = Effect.suspend(() =>
    store.up || !holder.isOpen || store.counts.failures === 0 ? Deferred.succeed(tried, undefined) : Effect.void
  )
  const poll = Effect.suspend(() => {
    for (const limiter of patterns.limiters) limiter.refresh()
    return pollBreakers(store, patterns.breakers)
  })
  const afterTry = Effect.andThen(poll, stopWaiting)
  yield* Effect.forkScoped(monitor(store, holder, [chargeLimits, updateBreaker, readRevisions], afterTry))
  yield* Effect.forkScoped(Effect.forever(Effect.andThen(untilNextPoll, poll)))

  const read = (): Status => ({ sharing: store.up, whenAway: settings.whenAway, ...store.counts })
  const member = { kind: "Redis", name: "redis", read }
  yield* (yield* Extension.registry).join(member)
  yield* Extension.forEachPolicy((policy) => patterns.join(policy))
  yield* waitAtStart(Deferred.await(tried), Math.max(longestStartMillis, settings.timeout))
  return Context.make(Redis.Redis, holder.redis).pipe(Context.add(Sharing, { status: Effect.sync(read) }))
})

/**
 * Shares every rate limit and circuit breaker of the program, by name, with the other processes that use the same
 * Redis and prefix. Whatever happens to Redis, calls go on. It also provides the connection as Effect's `Redis`.
 *
 * ```ts
 * const Shared = RedisSharing.layer({ client: RedisConnection.layer({ url }), expectedReplicas: 3 })
 * program.pipe(Effect.provide(Layer.mergeAll(Risk.layer, Shared)))
 * ```
 */
export const layer = <R = never>(options: Options<R>): Layer.Layer<Sharing | Redis.Redis, InvalidPolicy, R> =>
  Layer.provideMerge(Layer.effectContext(make(options)), Extension.registryLayer)
