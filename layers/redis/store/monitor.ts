// Connects to Redis, checks its health while no call does, and marks it up again after an outage.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Random from "effect/Random"
import { describeFailure } from "../connection/commands.ts"
import { pingKey } from "../keys.ts"
import type { ClientHolder } from "./ClientHolder.ts"
import type { SharedStore } from "./SharedStore.ts"
import { makeScript, type Script } from "./script.ts"

// It writes, so that a Redis that is full, or has become a read-only replica, does not pass.
const ping = makeScript(`redis.call("SET", KEYS[1], "", "PX", 1000) lines[2] = ""`)

/** In milliseconds. */
const times = {
  /** Redis is checked when no reply has come for this long. */
  idle: 1_000,
  /** For connecting and loading the scripts. After it, the socket is taken for dead and replaced. */
  connect: 3_000,
  /** Between tries, at most. It doubles up to this. */
  pause: 1_000,
  /** A Redis that has been up for this long is tried again at once when it fails. */
  steady: 5_000
}
const checksToPass = 3

const consequence = {
  local: "Each rate limit is down to this replica's share",
  allow: "Rate limits let every call through",
  deny: "Rate limits refuse every call"
}

const check = (store: SharedStore): Effect.Effect<boolean> =>
  Effect.callback((resume) =>
    store.runScript(ping, [pingKey(store.settings.prefix, store.lastFailedKey)], 0, (reply) =>
      resume(Effect.succeed(reply !== undefined))
    )
  )

/** Gives the reason why Redis cannot be used yet, or nothing if it can. */
const tryToConnect = Effect.fnUntraced(function* (
  store: SharedStore,
  holder: ClientHolder,
  scripts: ReadonlyArray<Script>
) {
  const prepared = yield* holder.open.pipe(
    Effect.andThen(Effect.forEach([...scripts, ping], (script) => store.prepare(script), { concurrency: "unbounded" })),
    Effect.timeout(Math.max(times.connect, 4 * store.settings.timeout)),
    Effect.exit
  )
  if (Exit.isFailure(prepared)) return yield* Effect.as(holder.reset, describeFailure(Cause.squash(prepared.cause)))
  for (let passed = 0; passed < checksToPass; passed++) {
    if (yield* check(store)) continue
    const why = describeFailure(store.lastFailure)
    // After a failover, a new client may find the new primary.
    if (why.includes("READONLY")) yield* holder.reset
    return why
  }
  return undefined
})

const whileUp = Effect.fnUntraced(function* (store: SharedStore) {
  while (store.up) {
    yield* Effect.timeoutOption(store.whileDown.await, times.idle)
    if (store.up && store.now() - store.lastReplyAt >= times.idle / 2) yield* check(store)
  }
})

/** Never ends. `afterTry` runs after each try to connect, whether or not it worked. */
export const monitor: (
  store: SharedStore,
  holder: ClientHolder,
  scripts: ReadonlyArray<Script>,
  afterTry: Effect.Effect<void>
) => Effect.Effect<never> = Effect.fnUntraced(function* (store, holder, scripts, afterTry) {
  let reported = false
  let pause = 0
  const reportLoss = (why: string) => {
    if (reported) return Effect.void
    reported = true
    const effects = `${consequence[store.settings.whenAway]}, and breakers decide alone`
    return Effect.logWarning(`RedisSharing: Redis is away (${why}). ${effects}, until it is back.`)
  }
  while (true) {
    if (pause > 0) yield* Effect.sleep(yield* Random.nextBetween(pause / 2, pause))
    pause = Math.min(times.pause, 2 * pause || 50)
    const failure = yield* tryToConnect(store, holder, scripts)
    if (failure !== undefined) {
      yield* Effect.andThen(reportLoss(failure), afterTry)
      continue
    }
    store.markUp()
    if (reported) yield* Effect.logInfo("RedisSharing: Redis is back, and sharing has resumed.")
    reported = false
    yield* Effect.andThen(afterTry, whileUp(store))
    yield* reportLoss(describeFailure(store.lastFailure))
    if (store.now() - store.markedUpAt >= times.steady) pause = 0
  }
})
