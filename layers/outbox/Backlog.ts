// The stored messages of one outbox, as its callers and operators see them.
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Deadline from "../../src/Deadline.ts"
import { redact } from "../../src/extend/Adapter.ts"
import * as Correlation from "../http/Correlation.ts"
import { within } from "../internal/within.ts"
import { InvalidMessage, type OutboxError, OutboxFull, OutboxUnavailable } from "./errors.ts"
import type { Settings } from "./options.ts"
import { type Counts, type DeadRow, Rows } from "./Rows.ts"
import type { Storage } from "./Storage.ts"
import { inAnyTransaction } from "./transactions.ts"

interface Envelope {
  readonly version: 1
  readonly message: Schema.Json
  /** That of the request which sent it, so that a late delivery can be traced. */
  readonly correlationId?: string
}

/** docs/stored-formats.md describes it. */
const Envelope: Schema.Codec<Envelope> = Schema.Struct({
  version: Schema.Literal(1),
  message: Schema.Json,
  correlationId: Schema.optionalKey(Schema.String)
})

const readEnvelope = Schema.decodeResult(Schema.fromJsonString(Envelope))

const foreignTransaction =
  "it was sent inside a transaction of a SqlClient that is not the store's, so a rollback could not undo it. " +
  "Provide one client Layer to both the application and OutboxStore.layerSql(), or send after the transaction"

/** A message that is fit to store. */
export interface Encoded {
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
  /** Opens when this process has stored or resent a message, so that its worker need not wait for the next poll. */
  readonly maybeDue: Latch.Latch = Latch.makeUnsafe()
  private readonly codec: Schema.Codec<Message, Schema.Json>
  private readonly settings: Settings
  private readonly storage: Storage
  /** False while the last count found nothing, or got no answer, and this process has stored nothing since. */
  private worthSearching = true
  private stores = 0

  constructor(settings: Settings, schema: Schema.Codec<Message, unknown>, storage: Storage) {
    this.settings = settings
    this.codec = Schema.toCodecJson(schema)
    this.storage = storage
    this.rows = new Rows(storage.sql, storage.table, settings.name)
  }

  encode(message: Message, key: string | undefined): Effect.Effect<Encoded, InvalidMessage> {
    return Effect.gen({ self: this }, function* () {
      if (key !== undefined && !(typeof key === "string" && /^[!-~]{1,255}$/.test(key))) {
        return yield* this.invalid("InvalidKey", "a key has 1 to 255 printable ASCII characters, and no spaces")
      }
      const json = yield* Effect.mapError(Schema.encodeEffect(this.codec)(message), (error) =>
        this.invalid("Schema", `the message does not fit the schema: ${error.message}`)
      )
      const size = Buffer.byteLength(JSON.stringify(json))
      if (size > this.settings.maxMessageSize) {
        return yield* this.invalid(
          "TooLarge",
          `the message has ${size} bytes; maxMessageSize is ${this.settings.maxMessageSize}`
        )
      }
      const correlationId = yield* Correlation.Id
      const envelope: Envelope = { version: 1, message: json, ...(correlationId && { correlationId }) }
      return { key: key ?? crypto.randomUUID(), chosen: key !== undefined, envelope }
    })
  }

  decode(element: string): Result.Result<{ message: Message; correlationId: string | undefined }, Schema.SchemaError> {
    return Result.flatMap(readEnvelope(element), ({ message, correlationId }) =>
      Result.map(Schema.decodeResult(this.codec)(message), (message) => ({ message, correlationId }))
    )
  }

  /** `joined` is whether the caller is in a transaction of the store, which the message then shares. */
  store(encoded: Encoded, joined: boolean): Effect.Effect<void, OutboxError> {
    const { name, maxDepth } = this.settings
    const store = Effect.gen({ self: this }, function* () {
      if (yield* this.holds(encoded)) return yield* Effect.asVoid(this.rows.requeue(encoded.key))
      // A caller's transaction may be long, so no other is made to wait for it.
      if (yield* this.rows.isFull(maxDepth, !joined)) return yield* new OutboxFull({ outbox: name })
      yield* this.rows.insert(encoded.key, JSON.stringify(encoded.envelope))
      // On PostgreSQL another transaction can take the key first, and the insert then does nothing.
      yield* this.holds(encoded)
    })
    const { sql } = this.storage
    const noteStored = Effect.sync(() => {
      this.stores++
      this.worthSearching = true
      this.maybeDue.openUnsafe()
    })
    const atomic = Effect.mapError(sql.withTransaction(Effect.andThen(store, sql.afterCommit(noteStored))), (error) =>
      error._tag === "OutboxFull" || error._tag === "InvalidMessage" ? error : this.unavailable(error)
    )
    // A savepoint that was left to roll back in the background could take the caller's next statements with it.
    return joined ? atomic : within(this.storage.timeout, (cause) => this.unavailable(cause))(atomic)
  }

  /** With no key, every dead letter. Says how many there were. */
  resend(key?: string): Effect.Effect<number, OutboxUnavailable> {
    return Effect.tap(this.ask(this.rows.requeue(key)), this.maybeDue.open)
  }

  /**
   * Before a direct call, after which a receiver would take the stored message for a duplicate. The call must not depend
   * on the store, so no answer is no objection.
   */
  refuseReusedKey(encoded: Encoded): Effect.Effect<void, InvalidMessage> {
    if (!encoded.chosen || !this.worthSearching) return Effect.void
    return Effect.flatMap(Deadline.remaining, (remaining) =>
      this.holds(encoded).pipe(
        within(Math.min(this.storage.timeout, Duration.toMillis(remaining) / 2), (cause) => this.unavailable(cause)),
        Effect.asVoid,
        Effect.catch((error) => (error._tag === "InvalidMessage" ? Effect.fail(error) : Effect.void))
      )
    )
  }

  /** Whether the caller is in a transaction of the store. Fails in any other, which the message could not share. */
  get inTransaction(): Effect.Effect<boolean, InvalidMessage> {
    return Effect.gen({ self: this }, function* () {
      if (Option.isSome(yield* Effect.serviceOption(this.storage.sql.transactionService))) return true
      return (yield* inAnyTransaction) ? yield* this.invalid("ForeignTransaction", foreignTransaction) : false
    })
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
  private holds({ key, chosen, envelope }: Encoded) {
    return Effect.flatMap(chosen ? this.rows.element(key) : Effect.undefined, (element) => {
      if (element === undefined) return Effect.succeed(false)
      const held = Result.getOrUndefined(readEnvelope(element))
      return JSON.stringify(held?.message) === JSON.stringify(envelope.message)
        ? Effect.succeed(true)
        : Effect.fail(this.invalid("KeyReused", "a different message with this key has not been delivered yet"))
    })
  }

  private deadLetter(row: DeadRow): DeadLetter<Message> {
    return {
      key: row.id,
      message: Option.map(Result.getSuccess(this.decode(row.element)), ({ message }) => message),
      stored: row.element,
      attempts: Number(row.attempts),
      // Version 0.1.0 stored it as it came.
      lastFailure: redact(row.last_failure ?? ""),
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
