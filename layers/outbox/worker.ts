// Delivers stored messages, one at a time. PersistedQueue settles each by how its handler ends: a success completes it,
// a failure spends an attempt and schedules the next, and an interruption puts it back with its attempt unspent.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { format } from "effect/Formatter"
import * as Result from "effect/Result"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { askedWait } from "../../schedules/internal/failures.ts"
import { CircuitOpen } from "../../src/Errors.ts"
import * as Correlation from "../http/Correlation.ts"
import { isCorrelationId } from "../http/WireHeaders.ts"
import { type Backlog, Envelope } from "./Backlog.ts"
import type { Courier, Undelivered } from "./Courier.ts"
import type { Meter } from "./Meter.ts"
import type { Settings } from "./options.ts"
import type { Storage } from "./Storage.ts"

export interface Round<Message> {
  readonly settings: Settings
  readonly storage: Storage
  readonly backlog: Backlog<Message>
  readonly courier: Courier<Message>
  readonly meter: Meter
}

const putBack = Effect.interrupt
const pauseAfterRefusal = 100
const maxAskedWait = 3_600_000

const waitAskedBy = (error: unknown): Effect.Effect<number | undefined> =>
  Effect.map(Clock.currentTimeMillis, (now) => {
    const millis = askedWait(error, now)
    return millis === undefined ? undefined : Math.min(millis, maxAskedWait)
  })

/** It is stored, so it is kept short, and free of the NUL that PostgreSQL refuses. */
const describe = (error: unknown): string =>
  (error instanceof Error && error.message !== "" ? `${error.name}: ${error.message}` : format(error))
    .slice(0, 1_000)
    .replaceAll("\0", "")

export const work: <Message>(round: Round<Message>) => Effect.Effect<never> = Effect.fnUntraced(function* <Message>(
  round: Round<Message>
): Effect.fn.Return<never> {
  const { settings, storage, backlog, courier, meter } = round
  const { name, maxAttempts } = settings
  // The schedule cannot see the failure, so each worker has one of its own that reads its last `Retry-After` here.
  let asked = 0
  const retrySchedule = Schedule.modifyDelay(settings.schedule, ({ duration }) =>
    Effect.succeed(Duration.max(duration, Duration.millis(asked)))
  )
  const queue = yield* storage.queues.make({ name, schema: Envelope, maxAttempts, retrySchedule })

  /** Waits out a bulkhead or rate limit with the message in hand, which costs no writes and keeps its place. */
  const call = Effect.fnUntraced(function* (message: Message, key: string): Effect.fn.Return<Undelivered | undefined> {
    while (true) {
      const undelivered = yield* courier.call(message, key)
      if (undelivered?.setback !== "Refused") return undelivered
      if (undelivered.error instanceof CircuitOpen && (yield* courier.inOutage)) return undelivered
      yield* Effect.sleep(Math.max(1, (yield* waitAskedBy(undelivered.error)) ?? pauseAfterRefusal))
    }
  })

  const deliver = Effect.fnUntraced(function* (stored: Schema.Json, key: string, attempts: number) {
    const message = Schema.decodeResult(backlog.codec)(stored)
    const undelivered: Undelivered | undefined = Result.isSuccess(message)
      ? yield* call(message.success, key)
      : { setback: "Rejected", error: message.failure }
    if (undelivered === undefined) return void meter.delivered++

    const { setback, error } = undelivered
    if (setback === "Refused") return yield* putBack
    asked = (yield* waitAskedBy(error)) ?? 0
    // A failed probe says that the outage goes on, and nothing of the message. The next probe gets another message.
    if (setback === "Failed" && (yield* courier.inOutage)) {
      return yield* Effect.andThen(backlog.rows.postpone(key, asked), putBack)
    }
    const exhausted = attempts >= maxAttempts
    if (setback === "Rejected" || exhausted) {
      // PersistedQueue buries what is exhausted, but has no way to be told that a message is hopeless.
      if (!exhausted) yield* backlog.rows.bury(key)
      yield* Effect.logError(`${name}: a message is now a dead letter`, { key, attempts, failure: describe(error) })
    }
    return yield* Effect.fail(describe(error))
  })

  const next = queue.take(({ message, correlationId }, { id, attempts }) =>
    correlationId === undefined || !isCorrelationId(correlationId)
      ? deliver(message, id, attempts)
      : Correlation.withId(correlationId)(deliver(message, id, attempts))
  )
  const recover = (cause: Cause.Cause<unknown>): Effect.Effect<void> => {
    // Another replica may have the probe, so a message that was put back is not taken again at once.
    if (Cause.hasInterruptsOnly(cause)) return Effect.sleep(pauseAfterRefusal)
    const onlyUndelivered = !Cause.hasDies(cause) && typeof Cause.squash(cause) === "string"
    if (onlyUndelivered) return Effect.void
    const warning = Effect.logWarning(`${name}: the outbox's database failed`, cause)
    return Effect.andThen(warning, Effect.sleep(storage.pollEvery))
  }
  return yield* courier.awaitAllowed.pipe(Effect.andThen(next), Effect.catchCause(recover), Effect.forever)
})
