/**
 * A write that must not be lost. It is tried at once; if its dependency is away it is stored, and delivered in the
 * background, at least once and in no promised order.
 */

import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import * as Deadline from "../../src/Deadline.ts"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { resolve } from "../../src/extend/Adapter.ts"
import { registry, registryLayer } from "../../src/extend/Extension.ts"
import { whole } from "../../src/extend/Options.ts"
import { uniqueKey } from "../../src/internal/service.ts"
import { readOptions } from "../internal/options.ts"
import { Backlog, type DeadLetter, type Encoded } from "./Backlog.ts"
import { InvalidMessage, type OutboxError, type OutboxUnavailable } from "./errors.ts"
import { describe } from "./failures.ts"
import { Meter } from "./Meter.ts"
import { type Options, readSettings } from "./options.ts"
import { Redelivery } from "./Redelivery.ts"
import { isTooCostly, Sender } from "./Sender.ts"
import { OutboxStore } from "./Storage.ts"
import { startStoring } from "./storing.ts"
import { work } from "./worker.ts"

export type { DeadLetter } from "./Backlog.ts"
export type { Delivery, Options } from "./options.ts"

/** The message is stored, and will be delivered. */
export interface Accepted {
  readonly _tag: "Accepted"
  readonly key: string
}

export interface Delivered<A> {
  readonly _tag: "Delivered"
  readonly key: string
  readonly value: A
}

/** A response that `deliver` returns becomes an error if the dependency rejected the message. */
export type Rejection<A> = A extends { readonly headers: unknown } & (
  | { readonly status: number }
  | { readonly statusCode?: number | undefined }
)
  ? HttpClientError
  : never

export interface SendOptions {
  /** The message's idempotency key. Default: a random one. While a message waits, sending it again adds nothing. */
  readonly key?: string | undefined
}

export interface Stats {
  /** Messages that are waiting or being delivered, by any process. */
  readonly depth: number
  readonly deadLetters: number
  /** Of the oldest of those that wait. */
  readonly age: Duration.Duration
}

export interface Outbox<Message, A, E> {
  readonly name: string
  /**
   * Calls the dependency, and stores the message if that is refused, fails or is interrupted. An error that is the
   * dependency's answer, such as an `expected` one or a 404, is the caller's. Inside a transaction, it only stores.
   */
  readonly send: (
    message: Message,
    options?: SendOptions
  ) => Effect.Effect<Delivered<A> | Accepted, E | Rejection<A> | OutboxError>
  /** Stores the message with no call first. */
  readonly enqueue: (message: Message, options?: SendOptions) => Effect.Effect<Accepted, OutboxError>
  readonly stats: Effect.Effect<Stats, OutboxUnavailable>
  /** Messages that were rejected or ran out of attempts, oldest first. Default `limit`: 100. */
  readonly deadLetters: (page?: {
    readonly after?: number | undefined
    readonly limit?: number | undefined
  }) => Effect.Effect<ReadonlyArray<DeadLetter<Message>>, OutboxUnavailable | InvalidPolicy>
  /** Gives a dead letter its attempts anew, under the same key. Says whether there was one. */
  readonly resend: (key: string) => Effect.Effect<boolean, OutboxUnavailable>
  /** Says how many there were. */
  readonly resendAll: Effect.Effect<number, OutboxUnavailable>
  /** Deletes a dead letter, as nothing else does. Says whether there was one. */
  readonly discard: (key: string) => Effect.Effect<boolean, OutboxUnavailable>
}

/** An outbox as a scoped value. Its name finds its messages again after a restart. */
export const make = <Message, A, E, R = never, PolicyNeeds = never>(
  options: Options<Message, A, E, R, PolicyNeeds> & { readonly name: string }
): Effect.Effect<Outbox<Message, A, E>, InvalidPolicy, OutboxStore | R | PolicyNeeds | Scope.Scope> =>
  Effect.gen(function* () {
    const settings = yield* readSettings(options)
    const { name } = settings
    const storage = yield* OutboxStore
    const policy = yield* resolve(options.policy)
    const sender = new Sender(policy, options.callOptions ?? {}, options.deliver, yield* Effect.context<never>())
    const backlog = new Backlog(settings, options.schema, storage)
    const redelivery = new Redelivery(settings, backlog, sender)
    const meter = new Meter(name, settings.maxDepth)
    yield* (yield* registry).join(meter)

    const stats = Effect.map(backlog.counts, (counts): Stats => {
      meter.counts = counts
      return { depth: counts.waiting, deadLetters: counts.dead, age: Duration.millis(Math.round(counts.age)) }
    })
    const refresh = Effect.andThen(redelivery.noteOtherSuccesses, Effect.ignore(stats))
    yield* Effect.forkScoped(Effect.repeat(refresh, Schedule.spaced(storage.pollEvery)))
    yield* Effect.forkScoped(Deadline.detached(work({ settings, storage, backlog, sender, redelivery, meter })))

    const checkCost = Effect.suspend(() => {
      const limit = sender.tooSmallLimit
      if (limit === undefined) return Effect.void
      const detail = `the rate limit "${limit}" of ${policy.name} is smaller than the message's cost`
      return Effect.fail(new InvalidMessage({ outbox: name, reason: "CostTooHigh", detail }))
    })
    const encode = (message: Message, key: string | undefined): Effect.Effect<Encoded, InvalidMessage> =>
      Effect.andThen(checkCost, backlog.encode(message, key))

    const accept = (encoded: Encoded, joined: boolean): Effect.Effect<Accepted, OutboxError> =>
      backlog
        .store(encoded, joined)
        .pipe(
          Effect.andThen(storage.sql.afterCommit(Effect.sync(() => void meter.accepted++))),
          Effect.as({ _tag: "Accepted", key: encoded.key })
        )

    const countRefusal = (accepting: Effect.Effect<Accepted, OutboxError>) =>
      Effect.tapError(accepting, () => Effect.sync(() => meter.refused++))
    const storing = yield* Scope.fork(yield* Effect.scope, "parallel")
    const startAccepting = (encoded: Encoded) =>
      startStoring(accept(encoded, false), storing, (error) => {
        meter.refused++
        const details = { key: encoded.key, failure: describe(error) }
        return Effect.logError(`${name}: a message could not be stored, and its sender has left`, details)
      })

    /** Once it has started, an interruption leaves the message delivered or stored, unless it rolls a transaction back. */
    const submit = (message: Message, key: string | undefined, callFirst: boolean) =>
      Effect.uninterruptibleMask(
        Effect.fnUntraced(function* (restore) {
          // Checked first, so that a message which cannot be stored shows up on a good day and not in an outage.
          const encoded = yield* encode(message, key)
          // A call from inside a transaction would hold its locks, and could not be undone with it.
          if (yield* backlog.inTransaction) return yield* restore(countRefusal(accept(encoded, true)))
          if (callFirst) {
            let delivered = false
            const result = yield* backlog.refuseReusedKey(encoded).pipe(
              Effect.andThen(sender.callDirectly(message, encoded.key, () => (delivered = true))),
              restore,
              Effect.onInterrupt(() =>
                delivered ? Effect.void : Effect.flatMap(startAccepting(encoded), ({ abandon }) => abandon)
              ),
              // A reload can shrink the limit while the call waits its turn, and `RateLimited` is not among our errors.
              Effect.tapError((error) => (isTooCostly(error) ? checkCost : Effect.void))
            )
            if (result._tag === "Delivered") {
              yield* redelivery.noteDelivery
              return { _tag: "Delivered", key: encoded.key, value: result.value }
            }
          }
          const { join, abandon } = yield* startAccepting(encoded)
          return yield* Effect.onInterrupt(restore(countRefusal(join)), () => abandon)
        })
      )

    const found = Effect.map((rows: number) => rows > 0)
    return {
      name,
      send: (message, sending) =>
        submit(message, sending?.key, true) as Effect.Effect<Delivered<A> | Accepted, E | Rejection<A> | OutboxError>,
      enqueue: (message, sending) => submit(message, sending?.key, false) as Effect.Effect<Accepted, OutboxError>,
      stats,
      deadLetters: (page = {}) =>
        Effect.flatMap(readOptions(name, page, { after: whole(0), limit: whole(1) }), ({ after = 0, limit = 100 }) =>
          backlog.deadLetters(after, limit)
        ),
      // To the table no key means every key, which a missing argument must not.
      resend: (key) => found(backlog.resend(String(key))),
      resendAll: backlog.resend(),
      discard: (key) => found(backlog.ask(backlog.rows.discard(String(key))))
    }
  })

export interface ServiceClass<Self, Name extends string, Message, A, E, R>
  extends Context.ServiceClass<Self, `${Name}#${number}`, Outbox<Message, A, E>> {
  /** Delivers for as long as it lives. Provide it once, at the root. */
  readonly layer: Layer.Layer<Self, InvalidPolicy, OutboxStore | Exclude<R, Scope.Scope>>
  readonly send: (
    message: Message,
    options?: SendOptions
  ) => Effect.Effect<Delivered<A> | Accepted, E | Rejection<A> | OutboxError, Self>
  readonly enqueue: (message: Message, options?: SendOptions) => Effect.Effect<Accepted, OutboxError, Self>
}

/**
 * An outbox as a service.
 *
 * ```ts
 * class Notices extends Outbox.Service<Notices>()("notices", { schema: Notice, policy: Mail, deliver: post }) {}
 * Notices.send({ to: "ada@example.com" })
 * ```
 */
export const Service =
  <Self>() =>
  <const Name extends string, Message, A, E, R = never, PolicyNeeds = never>(
    name: Name,
    options: Options<Message, A, E, R, PolicyNeeds>
  ): ServiceClass<Self, Name, Message, A, E, R | PolicyNeeds> => {
    const key = Context.Service<Self, Outbox<Message, A, E>>()(uniqueKey(name))
    return Object.assign(key, {
      layer: Layer.provideMerge(Layer.effect(key, make({ ...options, name })), registryLayer),
      send: (message: Message, sending?: SendOptions) => key.use((outbox) => outbox.send(message, sending)),
      enqueue: (message: Message, sending?: SendOptions) => key.use((outbox) => outbox.enqueue(message, sending))
    }) as ServiceClass<Self, Name, Message, A, E, R | PolicyNeeds>
  }
