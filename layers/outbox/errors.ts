import * as HttpServerRespondable from "effect/http/HttpServerRespondable"
import * as Schema from "effect/Schema"
import * as Problem from "../http/Problem.ts"

const unavailable = (code: string, title: string) => Problem.respond({ status: 503, code, title, retryable: true })

/** The outbox holds its `maxDepth` of messages, dead letters included. This one was not stored. */
export class OutboxFull extends Schema.TaggedError<OutboxFull>()(
  "OutboxFull",
  { outbox: Schema.String },
  { httpApiStatus: 503 }
) {
  override get message(): string {
    return `${this.outbox}: the outbox is full`
  }

  [HttpServerRespondable.symbol](): ReturnType<typeof Problem.respond> {
    return unavailable("outbox-full", "There is no room to accept this for later")
  }
}

/** The outbox's database failed or gave no answer. A message may have been stored even so. */
export class OutboxUnavailable extends Schema.TaggedError<OutboxUnavailable>()(
  "OutboxUnavailable",
  { outbox: Schema.String },
  { httpApiStatus: 503 }
) {
  /** Not a field of the schema, so that it never reaches a caller over the wire. */
  declare cause: unknown

  override get message(): string {
    return `${this.outbox}: the outbox's database is unavailable`
  }

  [HttpServerRespondable.symbol](): ReturnType<typeof Problem.respond> {
    return unavailable("outbox-unavailable", "This could not be accepted for later")
  }
}

/** The message cannot be stored, or could never be delivered. It was not stored. */
export class InvalidMessage extends Schema.TaggedError<InvalidMessage>()("InvalidMessage", {
  outbox: Schema.String,
  reason: Schema.Literals(["Schema", "TooLarge", "InvalidKey", "KeyReused", "CostTooHigh", "ForeignTransaction"]),
  detail: Schema.String
}) {
  override get message(): string {
    return `${this.outbox}: ${this.detail}`
  }
}

export type OutboxError = OutboxFull | OutboxUnavailable | InvalidMessage
