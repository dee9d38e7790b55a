/** Takes messages from a queue or a broker only while the dependency that they need can be called. */
import type * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Pull from "effect/Pull"
import * as Schema from "effect/Schema"
import * as Deadline from "./Deadline.ts"
import { DeadlineExceeded, type InvalidPolicy } from "./Errors.ts"
import * as Adapter from "./extend/Adapter.ts"
import { callback, checkOptions, duration, field, whole } from "./extend/Options.ts"
import * as Outcome from "./Outcome.ts"
import type { Policy, PolicyOrService } from "./Policy.ts"

export interface Options<Message, TakeError, HandleError, Failure, R1, R2, R3, R4> {
  /** Waits for the next message. Failing with `Cause.Done`, as an ended `Queue` does, ends the consumer. */
  readonly take: Effect.Effect<Message, TakeError, R1>
  /** Runs under the policy. */
  readonly handle: (message: Message) => Effect.Effect<unknown, HandleError, R2>
  /** Runs after `handle` has succeeded, outside the policy, so that a slow broker never has a message handled twice. */
  readonly acknowledge?: ((message: Message) => Effect.Effect<unknown, never, R3>) | undefined
  /** Requeues or dead-letters a message that was taken and not handled: it failed, or the consumer was interrupted. */
  readonly giveBack: (message: Message, cause: Cause.Cause<HandleError | Failure>) => Effect.Effect<unknown, never, R4>
  /** How many messages are in hand at once. Default: 1. */
  readonly concurrency?: number | undefined
  /** Picks the policy's copy of its state, and so the breaker to heed. */
  readonly key?: string | undefined
  /** How long an interrupted consumer lets the handlers that have started run on. Default: 10 s. */
  readonly drainTimeout?: Duration.Input | undefined
}

const schema = Schema.Struct({
  take: field("an Effect", false, (take) => (Effect.isEffect(take) ? take : undefined)),
  handle: callback("a function from a message to an Effect"),
  acknowledge: Schema.optional(callback("a function from a message to an Effect")),
  giveBack: callback("a function from a message and a Cause to an Effect"),
  concurrency: Schema.optional(whole(1)),
  key: Schema.optional(Schema.String),
  drainTimeout: Schema.optional(duration("of 0 or more", "or Infinity"))
})

const interruptOnClose = (policy: Policy<unknown>): Effect.Effect<never> =>
  Effect.callback((resume) => Effect.sync(Adapter.inspect(policy).events.onClose(() => resume(Effect.interrupt))))

/** Handles messages one at a time. It has a fiber of its own, so that the consumer's interruption can wait for a handler. */
const work = <Message, TakeError, HandleError, Failure, R1, R2, R3, R4>(
  policy: Policy<Failure>,
  { take, handle, acknowledge, giveBack, key }: Options<Message, TakeError, HandleError, Failure, R1, R2, R3, R4>,
  drainTimeout: number
): Effect.Effect<void, TakeError, R1 | R2 | R3 | R4> => {
  let handling = false
  let stopping = false
  let last: Adapter.Result | undefined
  const options = { key, onResult: (result: Adapter.Result) => (last = result) }
  // A client succeeds with a 503 as it does with a 200, and acknowledging that would lose the message.
  const refuseFailedValue = (value: unknown): Effect.Effect<void> => {
    if (last === undefined || !(Outcome.isFailure(last.outcome) || last.outcome === "conflict")) return Effect.void
    Outcome.discard(value)
    return Effect.die(new Error(`${policy.name}: the handler's result counts as a failure (${last.reading.source})`))
  }

  const deliver = (message: Message): Effect.Effect<unknown, HandleError | Failure, R2> => {
    const attempt = Effect.suspend(() => {
      if (stopping && !handling) return Effect.interrupt
      handling = true
      return handle(message)
    })
    // A refusal from a policy inside the handler is a failure like any other: the handler has had its effects.
    return Effect.matchEffect(
      Adapter.run(policy, () => attempt, options),
      {
        onSuccess: refuseFailedValue,
        onFailure: (error) =>
          handling || !Adapter.isLocalRefusal(error) || error instanceof DeadlineExceeded
            ? Effect.fail(error)
            : Effect.flatMap(Adapter.waitOutRefusal(policy, key, error), () => deliver(message))
      }
    )
  }

  // A policy that has closed interrupts every call, so each further message would come straight back.
  const endIfClosed = Effect.suspend(() => (Adapter.inspect(policy).closed ? Effect.interrupt : Effect.void))
  const takeWhenAllowed = Effect.flatMap(Adapter.awaitAllowed(policy, key), () => take)
  const next = Effect.uninterruptibleMask((restore) =>
    Effect.flatMap(restore(takeWhenAllowed), (message) =>
      Effect.matchCauseEffect(restore(deliver(message)), {
        onSuccess: () => acknowledge?.(message) ?? Effect.void,
        onFailure: (cause) => Effect.andThen(giveBack(message, cause), endIfClosed)
      })
    )
  )
  const loop = Effect.whileLoop({
    while: () => !stopping,
    body: () => next,
    step: () => {
      handling = false
    }
  })

  return Effect.acquireUseRelease(Effect.forkChild(loop), Fiber.join, (worker) => {
    stopping = true
    const drained = Effect.timeoutOption(Effect.interruptible(Fiber.await(worker)), drainTimeout)
    return Effect.andThen(handling ? drained : Effect.void, Fiber.interrupt(worker))
  })
}

/**
 * Takes and handles messages until `take` ends or fails, and takes none while the policy's breaker is open. A message
 * that the policy refuses is kept, and tried again when the policy allows. Each message that is taken is either
 * acknowledged or given back, once.
 *
 * ```ts
 * Consumer.run(Mailer, { take: Queue.take(inbox), handle: send, giveBack: (mail) => Queue.offer(inbox, mail) })
 * ```
 */
export const run = <Message, TakeError, HandleError, Failure, R1, R2, R4, R3 = never, Needs = never>(
  given: PolicyOrService<Failure, Needs>,
  options: Options<Message, TakeError, HandleError, Failure, R1, R2, R3, R4>
): Effect.Effect<void, Pull.ExcludeDone<TakeError> | InvalidPolicy, R1 | R2 | R3 | R4 | Needs> =>
  Effect.gen(function* () {
    const policy = yield* Adapter.resolve(given)
    const { concurrency = 1, drainTimeout = 10_000 } = yield* Effect.fromResult(
      checkOptions(policy.name, schema, options)
    )
    const worker = Pull.catchDone(
      Effect.suspend(() => work(policy, options, drainTimeout)),
      () => Effect.void
    )
    const workers = Effect.replicateEffect(worker, concurrency, { concurrency, discard: true })
    // Started from a request, it would give back every message once that request's deadline had passed.
    yield* Deadline.detached(Effect.raceFirst(interruptOnClose(policy), workers))
  })
