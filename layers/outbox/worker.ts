// Claims the messages that are due, holds their leases while they are delivered, and writes down how each attempt ended.
import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import type { SqlError } from "effect/sql/SqlError"
import { redactCause } from "../../src/extend/Adapter.ts"
import type { Backlog } from "./Backlog.ts"
import type { Meter } from "./Meter.ts"
import type { Settings } from "./options.ts"
import type { Decision, Redelivery } from "./Redelivery.ts"
import type { Claim, Order } from "./Rows.ts"
import type { Sender } from "./Sender.ts"
import type { Storage } from "./Storage.ts"

export interface Parts<Message> {
  readonly settings: Settings
  readonly storage: Storage
  readonly backlog: Backlog<Message>
  readonly sender: Sender<Message>
  readonly redelivery: Redelivery<Message>
  readonly meter: Meter
}

export const work: <Message>(parts: Parts<Message>) => Effect.Effect<never> = Effect.fnUntraced(function* <Message>(
  parts: Parts<Message>
): Effect.fn.Return<never> {
  const { settings, storage, backlog, sender, redelivery, meter } = parts
  const { rows, maybeDue } = backlog
  const { lease, pollEvery } = storage
  const hasRoom = Latch.makeUnsafe(true)
  let running = 0
  const clock = yield* Clock.Clock
  // Bad messages tend to lie together. So after one of the oldest fails, the newest go first for as long as it took.
  let newestFirstMillis: number | undefined
  let newestUntil = 0
  const nextOrder = (): Order => {
    const now = clock.currentTimeMillisUnsafe()
    if (newestFirstMillis === undefined) return now < newestUntil ? "NewestFirst" : "OldestFirst"
    newestUntil = now + newestFirstMillis
    newestFirstMillis = undefined
    return "NewestFirst"
  }

  const warn = (message: string) => (cause: Cause.Cause<unknown>) =>
    Effect.logWarning(`${settings.name}: ${message}`, redactCause(cause))
  const warnUnrecorded = warn("the end of an attempt could not be stored, so the message goes again after its lease")

  const record = (claim: Claim, decision: Decision): Effect.Effect<unknown, SqlError> => {
    switch (decision._tag) {
      case "Delivered":
        return rows.delete(claim)
      case "Release":
        return rows.release(claim)
      case "Retry":
        return rows.retryLater(claim, decision.attempts, decision.failure, decision.delay)
      case "Dead":
        return rows.markDead(claim, decision.attempts, decision.failure)
    }
  }

  const renewing = (claim: Claim): Effect.Effect<never> =>
    Effect.forever(Effect.delay(Effect.ignore(backlog.ask(rows.renew(claim))), lease / 3))

  /** A shutdown gets one try at storing what is known by then. Otherwise it is tried for as long as the lease lasts. */
  const deliver = (claim: Claim, order: Order): Effect.Effect<void> => {
    let decision: Decision = { _tag: "Release", pause: 0 }
    const store = Effect.suspend(() => backlog.ask(record(claim, decision)))
    return Effect.gen(function* () {
      const start = clock.currentTimeMillisUnsafe()
      decision = yield* Effect.raceFirst(redelivery.attempt(claim), renewing(claim))
      if (decision._tag === "Delivered") meter.delivered++
      if (decision._tag === "Retry" && order === "OldestFirst")
        newestFirstMillis = clock.currentTimeMillisUnsafe() - start
      const schedule = Schedule.while(Schedule.spaced(pollEvery), ({ elapsed }) => elapsed < lease)
      yield* Effect.catchCause(Effect.retry(store, schedule), warnUnrecorded)
    }).pipe(
      Effect.onInterrupt(() => Effect.catchCause(store, warnUnrecorded)),
      Effect.andThen(() => ("pause" in decision && decision.pause > 0 ? Effect.sleep(decision.pause) : Effect.void))
    )
  }

  const finished = Effect.sync(() => {
    running--
    hasRoom.openUnsafe()
  })

  /** Uninterruptible, so that a shutdown leaves no claim that nobody will release. */
  const startDue = Effect.gen(function* () {
    const order = nextOrder()
    const room = settings.concurrency - running
    const claims = yield* backlog.ask(rows.claim(room, order, lease))
    running += claims.length
    if (claims.length === room) maybeDue.openUnsafe()
    if (running === settings.concurrency) hasRoom.closeUnsafe()
    for (const claim of claims) {
      yield* Effect.forkScoped(Effect.ensuring(deliver(claim, order), finished), { startImmediately: true })
    }
  }).pipe(Effect.uninterruptible)

  const poll = Effect.gen(function* () {
    yield* hasRoom.await
    yield* sender.awaitAllowed
    maybeDue.closeUnsafe()
    yield* Effect.catchCause(startDue, warn("the outbox's database failed"))
    yield* Effect.timeoutOption(maybeDue.await, pollEvery)
    // SQLite answers synchronously, so a long backlog would otherwise keep the event loop to itself.
    yield* Effect.yieldNow
  })

  yield* Effect.ignore(backlog.ask(rows.deleteCompleted))
  // In parallel, so that a shutdown waits for the database once, and not once for each delivery.
  return yield* Effect.acquireUseRelease(
    Scope.make("parallel"),
    (deliveries) => Scope.provide(Effect.forever(poll), deliveries),
    Scope.close
  )
})
