/** Idempotency keys in Redis or Valkey, shared by every replica. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redis from "effect/persistence/Redis"
import { InvalidPolicy } from "../../src/Errors.ts"
import { usagePeriod } from "../http/idempotency/quota.ts"
import { type Claim, IdempotencyStore, type Store, StoreUnavailable, type Verdict } from "../http/idempotency/Store.ts"
import { flag, readOptions, text } from "../internal/options.ts"
import { within } from "../internal/within.ts"
import { evictionScript, keyScript, type Step, usageScript } from "./idempotencyScripts.ts"

export interface Options {
  /** Starts every key. Services that share a Redis each need their own. Default: `effect-resilience:`. */
  readonly prefix?: string | undefined
  /** For a server that does not let `INFO memory` show its `maxmemory-policy`: your word that it is `noeviction`. */
  readonly assumeNoEviction?: boolean | undefined
}

/** Roughly the bytes that Redis needs for a key besides its response: the name, the other fields and the expiry. */
const bytesPerKey = 500
/** A script runs on the node that has its key, and this many keys reach every node of a small cluster. */
const startUpProbes = 16
/** In milliseconds. Each claim checks again, so a start-up need not wait long for a Redis that is down. */
const startUpTimeout = 2_000

const isOutOfMemory = ({ cause }: StoreUnavailable): boolean => /\bOOM\b/.test(String(cause))

const unavailable = Effect.mapError(({ cause }: Redis.RedisError) => new StoreUnavailable({ cause }))

/** `policy` is one that evicts, or `unknown`. */
const mayEvict = (policy: string): InvalidPolicy => {
  const allowed =
    policy === "unknown"
      ? "noeviction, which INFO memory did not show. Allow that command, or check the setting and set assumeNoEviction"
      : "noeviction, since a request whose key is evicted can run twice"
  return new InvalidPolicy({
    policy: "RedisIdempotency",
    problems: [{ option: "maxmemory-policy", value: policy, allowed }]
  })
}

const make = Effect.fnUntraced(function* (options: Options) {
  const { prefix = "effect-resilience:", assumeNoEviction = false } = yield* readOptions("RedisIdempotency", options, {
    prefix: text("up to 200 characters", /^.{0,200}$/),
    assumeNoEviction: flag
  })
  const redis = yield* Redis.Redis

  const probe = (index: number) =>
    redis
      .eval(evictionScript)(`${prefix}idempotency:probe-${index}`, assumeNoEviction)
      .pipe(
        within(startUpTimeout, (timeout) => timeout),
        Effect.orElseSucceed(() => null),
        Effect.flatMap((policy) => (policy === null ? Effect.void : mayEvict(policy)))
      )
  yield* Effect.all(
    Array.from({ length: startUpProbes }, (_, index) => probe(index)),
    { concurrency: "unbounded" }
  )

  /** Gives the bytes that the caller held before these. Its count is in another cluster slot than its keys are. */
  const addUsage = ({ caller, timeToLive }: Claim, bytes: number) =>
    unavailable(
      redis.eval(usageScript)(`${prefix}idempotency-usage:${caller}`, bytes, timeToLive, usagePeriod(timeToLive))
    )

  const run = (step: Step, claim: Claim, callerBytes = 0, response = "", summary = "") =>
    unavailable(
      redis.eval(keyScript)(`${prefix}idempotency:${claim.key}`, step, claim, {
        assumeNoEviction,
        callerBytes,
        response,
        summary
      })
    )

  const toVerdict = ([_tag, value = ""]: [string, string?]): Effect.Effect<Verdict, StoreUnavailable> => {
    if (_tag === "MayEvict") return new StoreUnavailable({ cause: mayEvict(value) })
    return Effect.succeed(_tag === "Completed" ? { _tag, response: value } : ({ _tag } as Verdict))
  }

  /** What the caller held before each response, so that a `complete` that is retried counts its response once. */
  const counted = new WeakMap<Claim, number>()

  return {
    claim: (claim) =>
      addUsage(claim, 0).pipe(
        Effect.flatMap((callerBytes) => run("claim", claim, callerBytes)),
        Effect.flatMap(toVerdict),
        Effect.catchIf(isOutOfMemory, () => Effect.succeed<Verdict>({ _tag: "Full" }))
      ),
    renew: (claim) => Effect.asVoid(run("renew", claim)),
    complete: Effect.fnUntraced(function* (claim, response, summary) {
      // Storing the response matters more than counting it.
      const callerBytes =
        counted.get(claim) ?? (yield* Effect.orElseSucceed(addUsage(claim, bytesPerKey + response.length), () => 0))
      counted.set(claim, callerBytes)
      const [verdict] = yield* run("complete", claim, callerBytes, response, summary)
      return verdict === "Held"
    }),
    release: (claim) => Effect.asVoid(run("release", claim))
  } satisfies Store
})

/**
 * Keeps keys in Redis. It fails to start on a Redis that may evict them. While Redis is down, keyed requests get a 503.
 *
 * @example
 * Routes.pipe(Layer.provide(RedisIdempotency.layer()), Layer.provide(RedisConnection.layer({ url })))
 */
export const layer = (options: Options = {}): Layer.Layer<IdempotencyStore, InvalidPolicy, Redis.Redis> =>
  Layer.effect(IdempotencyStore, make(options))
