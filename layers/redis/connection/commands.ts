// What the connection has to know about commands and their errors.
import { createHash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Redis from "effect/persistence/Redis"

type Service = Redis.Redis["Service"]

/** The reason for a failure in words. An unknown command's error repeats its arguments, which for AUTH are secret. */
export const describeFailure = (failure: unknown): string => {
  const cause = (failure instanceof Redis.RedisError && failure.cause) || failure
  const field = (name: string): unknown => Predicate.hasProperty(cause, name) && cause[name]
  return String(field("message") || field("code") || cause).replace(/, with args beginning.*/s, "")
}

export const redisError = (failure: unknown): Redis.RedisError =>
  new Redis.RedisError({ cause: new Error(describeFailure(failure)) })

const scriptCommand = /^(EVAL|EVALSHA|FCALL)(_RO)?$/i
const keyIsNotFirst = /^(BITOP|B?[LZ]MPOP|MEMORY|OBJECT|[SZ]INTERCARD|XGROUP|XINFO|XREAD(GROUP)?|Z(DIFF|INTER|UNION))$/i

/** The key that picks a command's node in a cluster. With none, any node is asked, and it redirects the command. */
export const routingKey = ([command = "", ...args]: ReadonlyArray<string>): string | undefined => {
  if (scriptCommand.test(command)) return args[1] === "0" ? undefined : args[2]
  return keyIsNotFirst.test(command) ? undefined : args[0]
}

const digests = new WeakMap<object, string>()

const digestOf = (script: { readonly lua: string }): string => {
  const digest = digests.get(script) ?? createHash("sha1").update(script.lua).digest("hex")
  digests.set(script, digest)
  return digest
}

/**
 * Sends a script's source only to a node that lacks it. Effect's own `eval` uses SCRIPT LOAD, which goes to every node
 * of a cluster and so fails while any one is down.
 */
export const evalWith =
  (send: Service["send"]): Service["eval"] =>
  (script) =>
  (...params) => {
    const args = [script.numberOfKeys(...params), ...script.params(...params)].map(String)
    return Effect.catchIf(
      send("EVALSHA", digestOf(script), ...args),
      (error) => describeFailure(error).startsWith("NOSCRIPT"),
      () => send("EVAL", script.lua, ...args)
    )
  }
