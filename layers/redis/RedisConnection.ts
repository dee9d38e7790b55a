/** Effect's `Redis` service for one server, a failover pair or a cluster. It needs the package `redis`. */
import type { ConnectionOptions } from "node:tls"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redis from "effect/persistence/Redis"
import type * as Redacted from "effect/Redacted"
import { InvalidPolicy } from "../../src/Errors.ts"
import { describeFailure } from "./connection/commands.ts"
import { makeService, ReconnectsItself } from "./connection/service.ts"
import { readConnectionSettings } from "./settings.ts"

export interface Options {
  /** `redis://USER:PASSWORD@HOST:PORT/DATABASE`, or `rediss://` for TLS. Of a cluster or a pair, any node will do. */
  readonly url: string | Redacted.Redacted<string>
  /** How long connecting, or a command, may take. After it the connection is replaced. Default: 2 seconds. */
  readonly timeout?: Duration.Input | undefined
  /** For a `rediss://` URL: Node's TLS options, such as `ca` for a private authority. */
  readonly tls?: ConnectionOptions | undefined
}

const loadDriver = Effect.tryPromise({
  try: () => import("redis"),
  catch: (failure) => {
    const value = `not usable (${describeFailure(failure)})`
    const problems = [{ option: 'the package "redis"', value, allowed: "installed: run npm install redis" }]
    return new InvalidPolicy({ policy: "RedisConnection", problems })
  }
})

const make = Effect.fnUntraced(function* (options: Options) {
  const settings = yield* readConnectionSettings(options)
  const redis = yield* makeService({ ...settings, driver: yield* loadDriver })
  return Context.make(Redis.Redis, redis).pipe(Context.add(ReconnectsItself, true))
})

/**
 * Starts whether or not Redis is up, connects in the background, and follows failovers. While it is not connected,
 * commands fail at once and are never sent later. Only wrong options, or a missing package, fail the Layer.
 *
 * @example
 * RedisIdempotency.layer().pipe(Layer.provide(RedisConnection.layer({ url: "redis://localhost:6379" })))
 */
export const layer = (options: Options): Layer.Layer<Redis.Redis, InvalidPolicy> => Layer.effectContext(make(options))
