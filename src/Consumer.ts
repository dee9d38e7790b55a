/** Takes messages from a queue or a broker only while the dependency that they need can be called. */
import type * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Pull from "effect/Pull"
import * as Schema from "effect/Schema"
import * as Deadline from "./Deadline.ts"
import { DeadlineExceeded, type InvalidPolicy } from "./Errors.ts"
import * as Adapter from "./extend/Adapter.ts"
import { callback, checkOptions, duration, field, whole } from "./extend/Options.ts"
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

/**
 * Handles one message, waiting out any refusal. It runs uninterruptibly but for `restore`, so that its exit says truly
 * whether the message was handled.
 */
const deliver = Effect.fnUntraced(function* <E, R>(
  policy: Policy<unknown>,
  key: string | undefined,
  drainTimeout: number,
  work: Effect.Effect<unknown, E, R>,
  restore: <A>(effect: Effect.Effect<A>) => Effect.Effect<A>
) {
  let started = false
  let stopping = false
  const attempt = Effect.suspend(() => {
    if (stopping && !started) return Effect.interrupt
    started = true
    return work
  })
  // A refusal from a policy inside the handler is a failure like any other: the handler has had its effects.
  const untilAdmitted: Effect.Effect<unknown, unknown, R> = Effect.catch(
    policy.protectWith({ key })(attempt),
    (error) =>
      started || !Adapter.isLocalRefusal(error) || error instanceof DeadlineExceeded
        ? Effect.fail(error)
        : Effect.andThen(Adapter.waitOutRefusal(policy, key, error), untilAdmitted)
  )
  const handler = yield* Effect.forkChild(untilAdmitted, { startImmediately: true })
  const waited = yield* Effect.exit(restore(Fiber.await(handler)))
  if (Exit.isFailure(waited)) {
    stopping = true
    if (started) yield* Effect.timeoutOption(Effect.interruptible(Fiber.await(handler)), drainTimeout)
    yield* Fiber.interrupt(handler)
  }
  return yield* Fiber.await(handler)
})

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
    const { take, handle, acknowledge, giveBack, key } = options

    const next = Effect.uninterruptibleMask((restore) =>
      Effect.gen(function* () {
        const message = yield* restore(take)
        const work = Effect.suspend(() => handle(message))
        const exit = yield* deliver(policy, key, drainTimeout, work, restore)
        if (Exit.isSuccess(exit)) return yield* acknowledge?.(message) ?? Effect.void
        yield* giveBack(message, exit.cause as Cause.Cause<HandleError | Failure>)
        // A policy that has closed interrupts every call, so each further message would come straight back.
        if (Adapter.inspect(policy).closed) return yield* Effect.interrupt
      })
    )
    const worker = Pull.catchDone(
      Effect.forever(Effect.andThen(Adapter.awaitAllowed(policy, key), next)),
      () => Effect.void
    )
    const workers = Effect.replicateEffect(worker, concurrency, { concurrency, discard: true })
    // Started from a request, it would give back every message once that request's deadline had passed.
    yield* Deadline.detached(Effect.raceFirst(interruptOnClose(policy), workers))
  })
