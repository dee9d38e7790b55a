// Connects, notices an outage that no call has met yet, and brings the link back after one.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Random from "effect/Random"
import { describeFailure } from "../connection/commands.ts"
import { pingKey } from "../keys.ts"
import type { Connection } from "./Connection.ts"
import type { Link } from "./Link.ts"
import { makeScript, type Script } from "./script.ts"

// It writes, so that a Redis that is full, or has become a read-only replica, does not pass.
const ping = makeScript(`redis.call("SET", KEYS[1], "", "PX", 1000) say("")`)

/** In milliseconds. */
const times = {
  /** A link that has been silent for this long is checked. */
  idle: 1_000,
  /** For connecting and loading the scripts. After it, the socket is taken for dead and replaced. */
  connect: 3_000,
  /** Between tries, at most. It doubles up to this. */
  pause: 1_000,
  /** A link that has stayed up for this long is tried again at once when it fails. */
  steady: 5_000
}
const checksToPass = 3

const consequence = {
  local: "Each rate limit is down to this replica's share",
  allow: "Rate limits let every call through",
  deny: "Rate limits refuse every call"
}

const check = (link: Link): Effect.Effect<boolean> =>
  Effect.callback((resume) =>
    link.ask(ping, [pingKey(link.settings.prefix, link.lastFailedKey)], 0, (reply) =>
      resume(Effect.succeed(reply !== undefined))
    )
  )

/** Resolves with why the link cannot be used yet, or with nothing. */
const tryToRestore = Effect.fnUntraced(function* (link: Link, connection: Connection, scripts: ReadonlyArray<Script>) {
  const prepared = yield* connection.open.pipe(
    Effect.andThen(Effect.forEach([...scripts, ping], (script) => link.prepare(script), { concurrency: "unbounded" })),
    Effect.timeout(Math.max(times.connect, 4 * link.settings.timeout)),
    Effect.exit
  )
  if (Exit.isFailure(prepared)) return yield* Effect.as(connection.reset, describeFailure(Cause.squash(prepared.cause)))
  for (let passed = 0; passed < checksToPass; passed++) {
    if (yield* check(link)) continue
    const why = describeFailure(link.lastFailure)
    // After a failover, a new connection may find the new primary.
    if (why.includes("READONLY")) yield* connection.reset
    return why
  }
  return undefined
})

const whileUp = Effect.fnUntraced(function* (link: Link) {
  while (link.up) {
    yield* Effect.timeoutOption(link.lost.await, times.idle)
    if (link.up && link.now() - link.heardAt >= times.idle / 2) yield* check(link)
  }
})

/** Never ends. `afterTry` runs after each try to bring the link up, whatever came of it. */
export const keepUp: (
  link: Link,
  connection: Connection,
  scripts: ReadonlyArray<Script>,
  afterTry: Effect.Effect<void>
) => Effect.Effect<never> = Effect.fnUntraced(function* (link, connection, scripts, afterTry) {
  let reported = false
  let pause = 0
  const reportLoss = (why: string) => {
    if (reported) return Effect.void
    reported = true
    const effects = `${consequence[link.settings.whenAway]}, and breakers decide alone`
    return Effect.logWarning(`RedisSharing: Redis is away (${why}). ${effects}, until it is back.`)
  }
  while (true) {
    if (pause > 0) yield* Effect.sleep(yield* Random.nextBetween(pause / 2, pause))
    pause = Math.min(times.pause, 2 * pause || 50)
    const obstacle = yield* tryToRestore(link, connection, scripts)
    if (obstacle !== undefined) {
      yield* Effect.andThen(reportLoss(obstacle), afterTry)
      continue
    }
    link.restore()
    const since = link.now()
    if (reported) yield* Effect.logInfo("RedisSharing: Redis is back, and sharing has resumed.")
    reported = false
    yield* Effect.andThen(afterTry, whileUp(link))
    yield* reportLoss(describeFailure(link.lastFailure))
    if (link.now() - since >= times.steady) pause = 0
  }
})
