/** Idempotency keys in Redis or Valkey, shared by every replica. */
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import * as Redis from "effect/persistence/Redis"
import type { InvalidPolicy } from "../../src/Errors.ts"
import {
  type Claim,
  type IdempotencyStore,
  type Store,
  StoreUnavailable,
  type Verdict
} from "../http/idempotency/Store.ts"
import * as Wiring from "../http/idempotency/wiring.ts"
import { readOptions, text } from "../internal/options.ts"

export interface Options {
  /** Starts every key. Services that share a Redis each need their own. Default: `effect-resilience:`. */
  readonly prefix?: string | undefined
}

type Step = "claim" | "renew" | "complete" | "release"

// One script for every step, so that whenever a claim could be sent, the release that undoes it can be sent too.
const script = Redis.script(
  (key: string, step: Step, { fingerprint, token, lease, timeToLive, takeOver }: Claim, response: string) => [
    key,
    step,
    fingerprint,
    token,
    lease,
    timeToLive,
    takeOver,
    response
  ],
  {
    numberOfKeys: 1,
    lua: `
local key = KEYS[1]
local step, fingerprint, token, lease, timeToLive, takeOver, response = unpack(ARGV)
local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local version, heldFor, heldBy, leaseEnds, stored =
  unpack(redis.call("HMGET", key, "version", "fingerprint", "token", "leaseEnds", "response"))

if version and version ~= "1" then return redis.error_reply("Unknown format version " .. version) end
if redis.call("PTTL", key) == -1 then redis.call("PEXPIRE", key, timeToLive) end

local function write(verdict, ...)
  redis.call("HSET", key, ...)
  redis.call("PEXPIRE", key, timeToLive)
  return { verdict }
end
local newLeaseEnds = string.format("%.0f", now + lease)

if step == "claim" then
  if version then
    if heldFor ~= fingerprint then return { "Mismatch" } end
    if stored then return { "Completed", stored } end
    if tonumber(leaseEnds) > now then return { "Running" } end
    if takeOver ~= "true" then return { "Abandoned" } end
  end
  return write("Claimed", "version", "1", "fingerprint", fingerprint, "token", token, "leaseEnds", newLeaseEnds)
end

if heldBy ~= token then return { "Lost" } end
if stored then return { "Held" } end
if step == "complete" then return write("Held", "response", response) end
if step == "renew" then return write("Held", "leaseEnds", newLeaseEnds) end
redis.call("DEL", key)
return { "Held" }
`
  }
).withReturnType<[verdict: string, response?: string]>()

const isOutOfMemory = ({ cause }: StoreUnavailable): boolean => /\bOOM\b/.test(String(cause))

/** Every policy but `noeviction` lets a full Redis drop keys that have not expired. */
const warnOfEviction = (redis: Redis.Redis["Service"]): Effect.Effect<void> =>
  redis.send("INFO", "memory").pipe(
    Effect.flatMap((info) => {
      const policy = /^maxmemory_policy:(\S+)/m.exec(String(info))?.[1] ?? "noeviction"
      return policy === "noeviction" || /^maxmemory:0\s/m.test(String(info))
        ? Effect.void
        : Effect.logWarning(`RedisIdempotency: with maxmemory-policy ${policy}, a key can be evicted and run twice`)
    }),
    Effect.ignore
  )

const make = Effect.fnUntraced(function* (options: Options) {
  const { prefix = "effect-resilience:" } = yield* readOptions("RedisIdempotency", options, {
    prefix: text("up to 200 characters", /^.{0,200}$/)
  })
  const redis = yield* Redis.Redis
  yield* Effect.forkScoped(warnOfEviction(redis))
  const evaluate = redis.eval(script)
  const run = (step: Step, claim: Claim, response = "") =>
    Effect.mapError(
      evaluate(`${prefix}idempotency:${claim.key}`, step, claim, response),
      ({ cause }) => new StoreUnavailable({ cause })
    )

  return {
    claim: (claim) =>
      run("claim", claim).pipe(
        Effect.map(([_tag, response]) => (response === undefined ? { _tag } : { _tag, response }) as Verdict),
        Effect.catchIf(isOutOfMemory, () => Effect.succeed<Verdict>({ _tag: "Full" }))
      ),
    renew: (claim) => Effect.asVoid(run("renew", claim)),
    complete: (claim, response) => Effect.map(run("complete", claim, response), ([verdict]) => verdict === "Held"),
    release: (claim) => Effect.asVoid(run("release", claim))
  } satisfies Store
})

/**
 * Keeps keys in Redis. They last as long as Redis keeps its data, so it must not evict. While it is away, keyed
 * requests get a 503.
 *
 * @example
 * Routes.pipe(Layer.provide(RedisIdempotency.layer()), Layer.provide(NodeRedis.layer({ url })))
 */
export const layer = (options: Options = {}): Layer.Layer<IdempotencyStore, InvalidPolicy, Redis.Redis> =>
  Wiring.layer(make(options))
