// Effect's Redis service over a client that is replaced whenever it breaks.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Redis from "effect/persistence/Redis"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { type Client, openClient, type Target } from "./client.ts"
import { describeFailure, evalWith, redisError } from "./commands.ts"
import { longestStartMillis, waitAtStart } from "./start.ts"
import type { Address } from "./url.ts"

type Service = Redis.Redis["Service"]

/** True beside a Redis service that mends its own connection, so that `RedisSharing` does not rebuild it. */
export const ReconnectsItself: Context.Reference<boolean> = Context.Reference(
  "effect-resilience/RedisConnection/ReconnectsItself",
  { defaultValue: () => false }
)

/** Keeps a cluster with a dead node from being asked for its layout without a pause. */
const shortestClientLifeMillis = 500

const reconnectSchedule = Schedule.jittered(Schedule.min([Schedule.exponential(50), Schedule.spaced(1_000)]))

export const makeService: (target: Target) => Effect.Effect<Service, never, Scope.Scope> = Effect.fnUntraced(
  function* (target) {
    const name = `Redis at ${target.address.host}:${target.address.port}`
    const firstTry = yield* Latch.make()
    let current: Client | Redis.RedisError = redisError("Redis is not connected yet")
    let clusterNodes: ReadonlyArray<Address> = []
    let reported = false
    const open = Effect.suspend(() => openClient(target, clusterNodes))

    const onUnreachable = Effect.fnUntraced(function* (error: Redis.RedisError) {
      current = error
      if (!reported)
        yield* Effect.logWarning(`RedisConnection: cannot use ${name} (${describeFailure(error)}). Retrying.`)
      reported = true
      yield* firstTry.open
    })

    let closePrevious: Effect.Effect<void> | undefined
    // The delay lets the commands that are under way end.
    const retirePrevious = Effect.suspend(() => {
      const close = closePrevious
      closePrevious = undefined
      return close ? Effect.forkScoped(Effect.delay(close, target.timeout)) : Effect.void
    })

    const useOneClient = Effect.gen(function* () {
      const client = yield* open.pipe(
        Effect.tapError(onUnreachable),
        Effect.onExit(() => retirePrevious),
        Effect.retry(reconnectSchedule)
      )
      current = client
      clusterNodes = client.clusterNodes
      closePrevious = client.close
      if (reported) yield* Effect.logInfo(`RedisConnection: connected to ${name}.`)
      reported = false
      yield* firstTry.open
      const untilBroken = Effect.map(Effect.flip(client.broken), (error) => {
        // The healthy nodes of a cluster go on serving until the next client is ready.
        if (clusterNodes.length === 0) current = error
      })
      yield* Effect.all([untilBroken, Effect.sleep(shortestClientLifeMillis)], { concurrency: 2 })
    })
    yield* Effect.forkScoped(Effect.forever(useOneClient))

    const send: Service["send"] = (command, ...args) =>
      Effect.suspend(() =>
        current instanceof Redis.RedisError ? Effect.fail(current) : current.send(command, ...args)
      )

    // A command that is meant to wait can have no timeout, so the shared connection tells whether Redis still answers.
    const untilSilent = Effect.forever(Effect.delay(send("PING"), target.timeout))
    const scope = yield* Effect.scope
    const redis = yield* Redis.make({
      send,
      connect: Effect.map(Effect.interruptible(Scope.provide(open, scope)), ({ sendWithoutTimeout, close }) => ({
        send: <A>(command: string, ...args: ReadonlyArray<string>) =>
          Effect.raceFirst(sendWithoutTimeout<A>(command, ...args), untilSilent),
        close
      })),
      subscribe: Effect.fnUntraced(function* (channel, onMessage) {
        const subscribe = Effect.tap(open, (client) =>
          Effect.onError(
            client.subscribe(channel, (message) => onMessage({ channel, message })),
            () => client.close
          )
        )
        let client = yield* subscribe
        const resubscribe = Effect.gen(function* () {
          yield* Effect.ignore(Effect.raceFirst(client.broken, untilSilent))
          yield* client.close
          client = yield* Effect.retry(subscribe, reconnectSchedule)
        })
        return Scope.provide(Effect.forever(resubscribe), yield* Effect.scope)
      })
    })

    yield* waitAtStart(firstTry.await, longestStartMillis)
    const reserve = Effect.map(redis.reserve, ({ send }) => ({ send, eval: evalWith(send) }))
    return { ...redis, eval: evalWith(send), reserve }
  }
)
