import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import type * as Adapter from "../../../src/extend/Adapter.ts"
import * as F from "../../../src/extend/Options.ts"
import { defaultMargin } from "./rules.ts"

type KeyOf = (request: HttpClientRequest.HttpClientRequest) => string | undefined

export interface Options {
  /** Gives each origin, or each key that the function returns, its own breaker, limits and budget. Default: one state. */
  readonly key?: "origin" | KeyOf | undefined
  /**
   * `true` says that every request of this client is safe to repeat, a POST too, as with a search or a language model.
   * Default: a POST or PATCH is repeated only with an `Idempotency-Key`, and other methods as the policy says.
   */
  readonly idempotent?: boolean | undefined
  /**
   * Gives each POST or PATCH that has no `Idempotency-Key` a new one, so that it is retried, even under a policy with
   * `idempotent: false`. Only for a server that honours the header.
   */
  readonly idempotencyKey?: "generate" | undefined
  /**
   * Tells the server how long it has, in `x-timeout-ms`, and the priority, in `x-priority`. The `margin` (default:
   * 50 ms, and never more than half of the time) is left for its answer to travel back. Default: off.
   */
  readonly sendDeadline?: boolean | { readonly margin?: Duration.Input | undefined } | undefined
  /** Whether to send the current correlation id, in `x-correlation-id`. Default: true. */
  readonly sendCorrelationId?: boolean | undefined
  /** For long downloads: the policy's timeout ends at the headers, and the body fails only after a silence this long. */
  readonly idleTimeout?: Duration.Input | undefined
}

/** Times are in milliseconds. */
export interface Settings {
  readonly keyOf: KeyOf | undefined
  readonly idempotent: boolean | undefined
  readonly generateKey: boolean
  /** Undefined when no budget is sent. */
  readonly margin: number | undefined
  readonly sendCorrelationId: boolean
  readonly idleTimeout: number | undefined
}

/** Here `idempotent: true` says that even a POST is safe to repeat. */
export type CallOptions = Adapter.CallOptions

export const CurrentCallOptions: Context.Reference<CallOptions | undefined> = Context.Reference<
  CallOptions | undefined
>("effect-resilience/ResilientClient/CallOptions", { defaultValue: () => undefined })

const originOf: KeyOf = (request) => Option.getOrUndefined(HttpClientRequest.toUrl(request))?.origin

const schema = Schema.Struct({
  key: Schema.optional(
    F.field('"origin", or a function from the request to a key', false, (key) =>
      key === "origin" ? originOf : typeof key === "function" ? (key as KeyOf) : undefined
    )
  ),
  idempotent: Schema.optional(F.flag),
  idempotencyKey: Schema.optional(F.oneOf(["generate"])),
  sendDeadline: Schema.optional(
    F.sectionOr(Schema.Struct({ margin: Schema.optional(F.duration("of 0 or more", "finite")) }), F.flag)
  ),
  sendCorrelationId: Schema.optional(F.flag),
  idleTimeout: Schema.optional(F.duration("above 0", "finite"))
})

export const settingsOf = (options: Options): Result.Result<Settings, InvalidPolicy> =>
  Result.map(F.checkOptions("ResilientClient", schema, options), ({ sendDeadline = false, ...given }) => ({
    keyOf: given.key,
    idempotent: given.idempotent,
    generateKey: given.idempotencyKey === "generate",
    margin:
      sendDeadline === false ? undefined : ((sendDeadline === true ? undefined : sendDeadline.margin) ?? defaultMargin),
    sendCorrelationId: given.sendCorrelationId ?? true,
    idleTimeout: given.idleTimeout
  }))
