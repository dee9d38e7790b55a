import { NodeRedis } from "@effect/platform-node"
import { it } from "@effect/vitest"
import { Context, Effect, Exit, Layer, Logger, Result, Schedule, Scope } from "effect"
import { Redis } from "effect/persistence"
import type { RateLimited } from "effect-resilience"
import { RedisConnection, RedisSharing } from "effect-resilience/layers/redis"
import { type RedisServer, startRedis } from "../../support/redis.ts"

/** Waits for a condition. Its time limit is for a machine under load, and says nothing of speed. */
export const eventually = <E, R>(condition: Effect.Effect<boolean, E, R>) =>
  condition.pipe(Effect.repeat({ until: (met) => met, schedule: Schedule.spaced(10) }), Effect.timeout("20 seconds"))

/** A test that stops or hangs Redis. It mostly waits, so it gets a server of its own and runs beside its neighbours. */
export const withOwnRedis = (
  title: string,
  test: (redis: RedisServer) => Effect.Effect<unknown, unknown, Scope.Scope>
) => {
  const server = Effect.acquireRelease(
    Effect.promise(() => startRedis()),
    ({ stop }) => Effect.promise(stop)
  )
  it.live(title, () => Effect.flatMap(server, test), { concurrent: true })
}

let prefixes = 0
export const newPrefix = () => `test${prefixes++}:`

export type ReplicaOptions = Partial<RedisSharing.Options>

/** One replica's sharing, in this process, with a registry and a connection of its own. `run` builds its policies. */
export const startReplica = Effect.fnUntraced(function* (
  redis: { readonly url: string },
  options: ReplicaOptions,
  connected = true
) {
  const logs: Array<string> = []
  const logger = Logger.layer([Logger.make(({ message }) => void logs.push(String(message)))])
  const scope = yield* Scope.fork(yield* Effect.scope)
  const layer = RedisSharing.layer({
    client: RedisConnection.layer({ url: redis.url, timeout: "10 seconds" }),
    expectedReplicas: 2,
    // So that a busy machine is not taken for an outage.
    timeout: "10 seconds",
    ...options
  })
  const context = yield* Layer.buildWithMemoMap(Layer.provideMerge(layer, logger), Layer.makeMemoMapUnsafe(), scope)
  const { status } = Context.get(context, RedisSharing.Sharing)
  const becomes = (sharing: boolean) => eventually(Effect.map(status, (now) => now.sharing === sharing))
  if (connected) {
    yield* becomes(true)
    // A machine under load can be slow to connect, which is no part of any test.
    logs.length = 0
  }
  return {
    run: Effect.provideContext(context),
    status,
    commands: Effect.map(status, ({ commands }) => commands),
    becomes,
    logs,
    stop: Scope.close(scope, Exit.void)
  }
})

/** Replicas that share with each other, and with no other test's. */
export const startFleet = (redis: { readonly url: string }, size: number, options: ReplicaOptions = {}) => {
  const shared = { prefix: newPrefix(), expectedReplicas: size, ...options }
  return Effect.map(Effect.replicateEffect(startReplica(redis, shared), size, { concurrency: size }), (replicas) => ({
    replicas,
    prefix: shared.prefix,
    /** Builds the same thing in every replica. */
    each: <A, E>(make: Effect.Effect<A, E, Scope.Scope>) => Effect.forEach(replicas, ({ run }) => run(make)),
    join: startReplica(redis, shared)
  }))
}

type Send = Effect.Effect<unknown, Redis.RedisError>

/** A client that puts each script call through `tamper`, with the last of its arguments. */
export const tampering = (redis: RedisServer, tamper: (send: Send, request: string) => Send) => {
  const wrap = (real: Redis.Redis["Service"]): typeof real => ({
    ...real,
    eval:
      (script) =>
      (...params) =>
        tamper(real.eval(script)(...params), String(params.at(-1)))
  })
  return Layer.provide(Layer.effect(Redis.Redis, Effect.map(Redis.Redis, wrap)), NodeRedis.layer({ url: redis.url }))
}

type Protect = <A>(effect: Effect.Effect<A>) => Effect.Effect<A, RateLimited>

/** Makes the calls at once, and gives how many were admitted. */
export const admitted = (protect: Protect, calls: number) =>
  Effect.map(
    Effect.replicateEffect(Effect.result(protect(Effect.void)), calls, { concurrency: "unbounded" }),
    (results) => results.filter(Result.isSuccess).length
  )

export const refusal = (protect: Protect) => Effect.flip(protect(Effect.void))

export const command = <A>(redis: RedisServer, ...words: Array<string>) =>
  Effect.promise(() => redis.command<A>(...words))

export const redisMicros = (redis: RedisServer) =>
  Effect.map(command<[string, string]>(redis, "TIME"), ([seconds, micros]) => Number(seconds) * 1e6 + Number(micros))

/** Runs `during` while Redis accepts connections and answers nothing. */
export const whileHung = <A, E, R>(redis: RedisServer, during: Effect.Effect<A, E, R>) =>
  Effect.acquireUseRelease(
    Effect.sync(redis.pause),
    () => during,
    () => Effect.sync(redis.resume)
  )

/** Runs `during` while Redis is down. It comes back empty. */
export const whileDown = <A, E, R>(redis: RedisServer, during: Effect.Effect<A, E, R>) =>
  Effect.acquireUseRelease(
    Effect.promise(redis.kill),
    () => during,
    () => Effect.promise(redis.restart)
  )
