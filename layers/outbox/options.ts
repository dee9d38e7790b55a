import type * as ByteSize from "effect/ByteSize"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Backoff from "../../schedules/Backoff.ts"
import type { InvalidPolicy, ResilienceError } from "../../src/Errors.ts"
import * as F from "../../src/extend/Options.ts"
import type { CallOptions, PolicyOrService } from "../../src/Policy.ts"
import { byteSize, readOptions, text } from "../internal/options.ts"

export interface Delivery {
  /** The same for every attempt at this message. Send it as the `Idempotency-Key`. */
  readonly key: string
}

export interface Options<Message, A, E, R, PolicyNeeds> {
  /** How messages are stored. It must go on reading those that earlier releases stored. */
  readonly schema: Schema.Codec<Message, unknown>
  /** The dependency's policy, or its service. Every attempt passes through it, and it says what counts as a failure. */
  readonly policy: PolicyOrService<ResilienceError, PolicyNeeds>
  /** The bare call, which the outbox protects. If it gives an HTTP response, only a 2xx with no redirect is a delivery. */
  readonly deliver: (message: Message, delivery: Delivery) => Effect.Effect<A, E, R | Scope.Scope>
  /** The policy's per-call options, such as its `key` or a `cost`. */
  readonly callOptions?: CallOptions | undefined
  /** How many messages it holds, dead letters included. Default: 10,000. */
  readonly maxDepth?: number | undefined
  /** Default: 256 KiB. */
  readonly maxMessageSize?: ByteSize.Input | undefined
  /** How many stored messages this process delivers at once. Default: 4. */
  readonly concurrency?: number | undefined
  /** How often a stored message may fail before it is a dead letter. Default: 25, which takes about two hours. */
  readonly maxAttempts?: number | undefined
  /** The waits between those attempts. Default: from 1 second, doubling to 10 minutes. */
  readonly schedule?: Schedule.Schedule<unknown, number> | undefined
}

export interface Settings {
  readonly name: string
  readonly maxDepth: number
  readonly maxMessageSize: number
  readonly concurrency: number
  readonly maxAttempts: number
  readonly schedule: Schedule.Schedule<unknown, number>
}

const kind = <A>(allowed: string, is: (input: unknown) => boolean): F.Field<A> =>
  F.field(allowed, false, (input) => (is(input) ? (input as A) : undefined))

const fields = {
  name: text("1 to 100 printable ASCII characters", /^[ -~]{1,100}$/),
  schema: kind("a Schema", Schema.isSchema),
  policy: kind(
    "a policy, or its service",
    (input) => Effect.isEffect(input) || Predicate.hasProperty(input, "protectWith")
  ),
  deliver: F.callback<unknown>("a function from a message to an Effect"),
  callOptions: kind("the options of `protectWith`", Predicate.isObject),
  maxDepth: F.whole(1),
  maxMessageSize: byteSize,
  concurrency: F.whole(1, 1_000),
  maxAttempts: F.whole(1, 1_000),
  schedule: kind<Settings["schedule"]>("a Schedule", Schedule.isSchedule)
}

export const readSettings = (options: { readonly name: string }): Effect.Effect<Settings, InvalidPolicy> =>
  Effect.map(readOptions("Outbox", options, fields, ["name", "schema", "policy", "deliver"]), (given) => ({
    name: options.name,
    maxDepth: given.maxDepth ?? 10_000,
    maxMessageSize: given.maxMessageSize ?? 256 * 2 ** 10,
    concurrency: given.concurrency ?? 4,
    maxAttempts: given.maxAttempts ?? 25,
    schedule: given.schedule ?? Backoff.exponential({ initial: "1 second", max: "10 minutes", jitter: "equal" })
  }))
