/**
 * A write that must not be lost. It is tried at once; if its dependency is away it is stored, and delivered in the
 * background, at least once and in no promised order.
 */
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Deadline from "../../src/Deadline.ts"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { registry, registryLayer } from "../../src/internal/engine/Registry.ts"
import { uniqueKey } from "../../src/internal/engine/service.ts"
import { whole } from "../../src/internal/options/fields.ts"
import { resolvePolicy } from "../../src/internal/policyOrService.ts"
import { readOptions } from "../internal/options.ts"
import { Backlog, type DeadLetter, Envelope, type Sealed } from "./Backlog.ts"
import { Courier, isTooCostly } from "./Courier.ts"
import { InvalidMessage, type OutboxError, type OutboxUnavailable } from "./errors.ts"
import { Meter } from "./Meter.ts"
import { type Options, readSettings } from "./options.ts"
import { OutboxStore } from "./Storage.ts"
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
export type Rejection<A> = A extends Response | HttpClientResponse ? HttpClientError : never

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
   * Calls the dependency, and stores the message if that is refused or fails. An error that is the dependency's answer,
   * such as an `expected` one or a 4xx, is the caller's. Inside a transaction of the store's database, it only stores.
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
    const policy = yield* resolvePolicy(options.policy)
    const courier = new Courier(policy, options.callOptions ?? {}, options.deliver, yield* Effect.context<never>())
    const backlog = new Backlog(
      settings,
      options.schema,
      storage,
      yield* storage.queues.make({ name, schema: Envelope })
    )
    const meter = new Meter(name, settings.maxDepth)
    yield* (yield* registry).join(meter)

    const stats = Effect.map(backlog.counts, (counts): Stats => {
      meter.counts = counts
      return { depth: counts.waiting, deadLetters: counts.dead, age: Duration.millis(Math.round(counts.age)) }
    })
    yield* Effect.forkScoped(Effect.repeat(Effect.ignore(stats), Schedule.spaced(storage.pollEvery)))
    const worker = Deadline.detached(work({ settings, storage, backlog, courier, meter }))
    // Under one fiber, so that a shutdown stops them together and not in turn.
    yield* Effect.forkScoped(
      Effect.replicateEffect(worker, settings.concurrency, { concurrency: "unbounded", discard: true })
    )

    const checkCost = Effect.suspend(() => {
      const limit = courier.tooSmallLimit
      if (limit === undefined) return Effect.void
      const detail = `the rate limit "${limit}" of ${policy.name} is smaller than the message's cost`
      return Effect.fail(new InvalidMessage({ outbox: name, reason: "CostTooHigh", detail }))
    })
    const seal = (message: Message, key: string | undefined): Effect.Effect<Sealed, InvalidMessage> =>
      Effect.andThen(checkCost, backlog.seal(message, key))

    const accept = (sealed: Sealed): Effect.Effect<Accepted, OutboxError> =>
      backlog.store(sealed).pipe(
        Effect.tapError(() => Effect.sync(() => meter.refused++)),
        Effect.andThen(storage.sql.afterCommit(Effect.sync(() => void meter.accepted++))),
        Effect.as({ _tag: "Accepted", key: sealed.key })
      )

    const send = Effect.fnUntraced(function* (message: Message, { key }: SendOptions = {}) {
      // Checked first, so that a message which cannot be stored shows up on a good day and not in an outage.
      const sealed = yield* seal(message, key)
      // A call from inside a transaction would hold its locks, and could not be undone with it.
      if (yield* backlog.inTransaction) return yield* accept(sealed)
      yield* backlog.refuseReusedKey(sealed)
      let accepted: Accepted | undefined
      const defer = Effect.tap(accept(sealed), (receipt) => Effect.sync(() => (accepted = receipt)))
      const call = courier.callOr(message, sealed.key, defer) as Effect.Effect<A, E | OutboxError>
      // A reload can shrink the limit while the call waits its turn, and `RateLimited` is not among our errors.
      const value = yield* Effect.tapError(call, (error) => (isTooCostly(error) ? checkCost : Effect.void))
      return accepted ?? ({ _tag: "Delivered", key: sealed.key, value } as const)
    })

    const found = Effect.map((rows: number) => rows > 0)
    return {
      name,
      send,
      enqueue: (message, sending) => Effect.flatMap(seal(message, sending?.key), accept),
      stats,
      deadLetters: (page = {}) =>
        Effect.flatMap(readOptions(name, page, { after: whole(0), limit: whole(1) }), ({ after = 0, limit = 100 }) =>
          backlog.deadLetters(after, limit)
        ),
      // To the table no key means every key, which a missing argument must not.
      resend: (key) => found(backlog.ask(backlog.rows.revive(String(key)))),
      resendAll: backlog.ask(backlog.rows.revive()),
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
