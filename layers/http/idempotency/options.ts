import type * as ByteSize from "effect/ByteSize"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import * as F from "../../../src/extend/Options.ts"
import { byteSize, readOptions, span } from "../../internal/options.ts"
import type { Store } from "./Store.ts"

export interface Options<R = never> {
  /**
   * Who is asking. Callers never see each other's keys. It must stay the same across retries, as a user's id does and
   * an address or a short-lived token may not.
   */
  readonly caller: (request: HttpServerRequest) => string | Effect.Effect<string, never, R>
  /** Whether a write with no key is refused. Default: it runs unprotected. */
  readonly required?: boolean | undefined
  /** How long a key is remembered. Default: 24 hours. */
  readonly timeToLive?: Duration.Input | undefined
  /** The handler's deadline, in place of the caller's: it runs on when the caller leaves. Default: 1 minute. */
  readonly timeout?: Duration.Input | undefined
  /** How long a duplicate waits for the first run. Default: the `timeout`. */
  readonly maxWait?: Duration.Input | undefined
  /** How long a dead process keeps a key. A live one renews it. Default: 30 seconds. */
  readonly lease?: Duration.Input | undefined
  /** Whether a key that a dead process held may run again although its work was not rolled back. Default: no. */
  readonly rerunAbandoned?: boolean | undefined
  /** How long each step waits for the store. Default: 2 seconds, or the `timeout` on a store with transactions. */
  readonly storeTimeout?: Duration.Input | undefined
  /** How many keys this middleware works on at once. One caller can use half. Default: 2,000. */
  readonly maxConcurrent?: number | undefined
  /** Default: 1 MiB. */
  readonly maxRequestSize?: ByteSize.Input | undefined
  /** The largest body that is stored. A larger one goes to the first caller only. Default: 1 MiB. */
  readonly maxResponseSize?: ByteSize.Input | undefined
  /** The largest streamed body. Past `maxResponseSize`, it waits in a temporary file to be sent. Default: 1 GiB. */
  readonly maxStreamSize?: ByteSize.Input | undefined
}

/** Durations are in milliseconds, and sizes in bytes. */
export interface Settings {
  readonly required: boolean
  readonly timeToLive: number
  readonly timeout: number
  readonly maxWait: number
  readonly lease: number
  readonly rerunAbandoned: boolean
  readonly storeTimeout: number
  readonly maxConcurrent: number
  readonly maxRequestSize: number
  readonly maxResponseSize: number
  readonly maxStreamSize: number
}

const fields = {
  caller: F.callback<unknown>("a function from the request to the caller's identity"),
  required: F.flag,
  timeToLive: span,
  timeout: span,
  maxWait: F.duration("of 0 or more", "finite"),
  lease: span,
  rerunAbandoned: F.flag,
  storeTimeout: span,
  maxConcurrent: F.whole(1),
  maxRequestSize: byteSize,
  maxResponseSize: byteSize,
  maxStreamSize: byteSize
}

export const readSettings = <R>(options: Options<R>, store: Store): Effect.Effect<Settings, InvalidPolicy> =>
  Effect.map(readOptions("Idempotency", options, fields, ["caller"]), (given) => {
    const { timeout = 60_000, timeToLive = 86_400_000, lease = 30_000 } = given
    return {
      required: false,
      maxWait: timeout,
      rerunAbandoned: false,
      // A store with transactions shares its connections with the handlers, so each step may queue behind them.
      storeTimeout: store.transaction === undefined ? 2_000 : timeout,
      maxConcurrent: 2_000,
      maxRequestSize: 2 ** 20,
      maxResponseSize: 2 ** 20,
      maxStreamSize: 2 ** 30,
      ...given,
      timeout,
      timeToLive: Math.ceil(timeToLive),
      // Renewing the lease also keeps the key from expiring under its handler.
      lease: Math.ceil(Math.min(lease, timeToLive))
    }
  })
