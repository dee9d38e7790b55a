// The stored messages of one outbox, as its callers and operators see them.
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import type * as PersistedQueue from "effect/persistence/PersistedQueue"
import * as Schema from "effect/Schema"
import * as Deadline from "../../src/Deadline.ts"
import * as Correlation from "../http/Correlation.ts"
import { within } from "../internal/within.ts"
import { InvalidMessage, type OutboxError, OutboxFull, OutboxUnavailable } from "./errors.ts"
import type { Settings } from "./options.ts"
import { type Counts, type DeadRow, Rows } from "./Rows.ts"
import type { Storage } from "./Storage.ts"

export interface Envelope {
  readonly version: 1
  readonly message: Schema.Json
  /** That of the request which sent it, so that a late delivery can be traced. */
  readonly correlationId?: string
}

/** docs/stored-formats.md describes it. */
export const Envelope: Schema.Codec<Envelope> = Schema.Struct({
  version: Schema.Literal(1),
  message: Schema.Json,
  correlationId: Schema.optionalKey(Schema.String)
})

const readEnvelope = Schema.decodeOption(Schema.fromJsonString(Envelope))

/** A message that is fit to store. */
export interface Sealed {
  readonly key: string
  /** Whether the caller chose the key, so that it may be here already. */
  readonly chosen: boolean
  readonly envelope: Envelope
}

export interface DeadLetter<Message> {
  readonly key: string
  /** None if the schema cannot read it any more. `stored` has it all the same. */
  readonly message: Option.Option<Message>
  readonly stored: string
  readonly attempts: number
  readonly lastFailure: string
  /** Since it was accepted. */
  readonly age: Duration.Duration
  /** Pass the last one as `after` for the next page. */
  readonly position: number
}

export class Backlog<Message> {
  readonly rows: Rows
  readonly codec: Schema.Codec<Message, Schema.Json>
  private readonly settings: Settings
  private readonly storage: Storage
  private readonly queue: PersistedQueue.PersistedQueue<Envelope>
  /** False while the last count found nothing, or got no answer, and this process has stored nothing since. */
  private worthSearching = true
  private stores = 0

  constructor(
    settings: Settings,
    schema: Schema.Codec<Message, unknown>,
    storage: Storage,
    queue: PersistedQueue.PersistedQueue<Envelope>
  ) {
    this.settings = settings
    this.codec = Schema.toCodecJson(schema)
    this.storage = storage
    this.queue = queue
    this.rows = new Rows(storage.sql, storage.table, settings.name)
  }

  seal(message: Message, key: string | undefined): Effect.Effect<Sealed, InvalidMessage> {
    return Effect.gen({ self: this }, function* () {
      if (key !== undefined && !(typeof key === "string" && /^[!-~]{1,255}$/.test(key))) {
        return yield* this.invalid("InvalidKey", "a key has 1 to 255 printable ASCII characters, and no spaces")
      }
      const encoded = yield* Effect.mapError(Schema.encodeEffect(this.codec)(message), (error) =>
        this.invalid("Schema", `the message does not fit the schema: ${error.message}`)
      )
      const size = Buffer.byteLength(JSON.stringify(encoded))
      if (size > this.settings.maxMessageSize) {
        return yield* this.invalid(
          "TooLarge",
          `the message has ${size} bytes; maxMessageSize is ${this.settings.maxMessageSize}`
        )
      }
      const correlationId = yield* Correlation.Id
      const envelope: Envelope = { version: 1, message: encoded, ...(correlationId && { correlationId }) }
      return { key: key ?? crypto.randomUUID(), chosen: key !== undefined, envelope }
    })
  }

  /** Joins the caller's transaction, if there is one. */
  store(sealed: Sealed): Effect.Effect<void, OutboxError> {
    const store = Effect.gen({ self: this }, function* () {
      if (yield* this.holds(sealed)) return yield* Effect.asVoid(this.rows.revive(sealed.key))
      if (yield* this.rows.isFull(this.settings.maxDepth)) return yield* new OutboxFull({ outbox: this.settings.name })
      yield* this.queue.offer(
        sealed.envelope,
        sealed.chosen ? { id: sealed.key, deduplicate: "untilExecuted" } : { id: sealed.key }
      )
      // On PostgreSQL another transaction can take the key first, and the offer then does nothing.
      yield* this.holds(sealed)
    })
    const { sql } = this.storage
    const noteStored = Effect.sync(() => {
      this.stores++
      this.worthSearching = true
    })
    const atomic = Effect.mapError(sql.withTransaction(Effect.andThen(store, sql.afterCommit(noteStored))), (error) =>
      error._tag === "OutboxFull" || error._tag === "InvalidMessage" ? error : this.unavailable(error)
    )
    // A savepoint that was left to roll back in the background could take the caller's next statements with it.
    return Effect.flatMap(this.inTransaction, (joined) =>
      joined ? atomic : within(this.storage.timeout, (cause) => this.unavailable(cause))(atomic)
    )
  }

  /**
   * Before a direct call, after which a receiver would take the stored message for a duplicate. The call must not depend
   * on the store, so no answer is no objection.
   */
  refuseReusedKey(sealed: Sealed): Effect.Effect<void, InvalidMessage> {
    if (!sealed.chosen || !this.worthSearching) return Effect.void
    return Effect.flatMap(Deadline.remaining, (remaining) =>
      this.holds(sealed).pipe(
        within(Math.min(this.storage.timeout, Duration.toMillis(remaining) / 2), (cause) => this.unavailable(cause)),
        Effect.asVoid,
        Effect.catch((error) => (error._tag === "InvalidMessage" ? Effect.fail(error) : Effect.void))
      )
    )
  }

  get inTransaction(): Effect.Effect<boolean> {
    return Effect.map(Effect.serviceOption(this.storage.sql.transactionService), Option.isSome)
  }

  get counts(): Effect.Effect<Counts, OutboxUnavailable> {
    return Effect.suspend(() => {
      const before = this.stores
      return Effect.onExit(this.ask(this.rows.counts), (exit) =>
        Effect.sync(() => {
          if (Exit.hasInterrupts(exit)) return
          const found = Exit.isSuccess(exit) && exit.value.waiting + exit.value.dead > 0
          this.worthSearching = found || this.stores > before
        })
      )
    })
  }

  deadLetters(after: number, limit: number): Effect.Effect<Array<DeadLetter<Message>>, OutboxUnavailable> {
    return Effect.map(this.ask(this.rows.dead(after, limit)), (rows) => rows.map((row) => this.deadLetter(row)))
  }

  ask<A, E>(query: Effect.Effect<A, E>): Effect.Effect<A, OutboxUnavailable> {
    const unavailable = (cause: unknown) => this.unavailable(cause)
    return query.pipe(Effect.mapError(unavailable), within(this.storage.timeout, unavailable))
  }

  /** Whether the key is here. If it is here with another message, accepting this one would lose it. */
  private holds({ key, chosen, envelope }: Sealed) {
    return Effect.flatMap(chosen ? this.rows.element(key) : Effect.undefined, (element) => {
      if (element === undefined) return Effect.succeed(false)
      const held = Option.getOrUndefined(readEnvelope(element))
      return JSON.stringify(held?.message) === JSON.stringify(envelope.message)
        ? Effect.succeed(true)
        : Effect.fail(this.invalid("KeyReused", "a different message with this key has not been delivered yet"))
    })
  }

  private deadLetter(row: DeadRow): DeadLetter<Message> {
    return {
      key: row.id,
      message: Option.flatMap(readEnvelope(row.element), ({ message }) => Schema.decodeOption(this.codec)(message)),
      stored: row.element,
      attempts: Number(row.attempts),
      lastFailure: row.last_failure ?? "",
      age: Duration.millis(Math.max(0, Math.round(row.age))),
      position: Number(row.sequence)
    }
  }

  private invalid(reason: InvalidMessage["reason"], detail: string): InvalidMessage {
    return new InvalidMessage({ outbox: this.settings.name, reason, detail })
  }

  private unavailable(cause: unknown): OutboxUnavailable {
    return Object.assign(new OutboxUnavailable({ outbox: this.settings.name }), { cause })
  }
}
