/**
 * What to answer when a call cannot. A fallback fires for this package's errors and for those that it names. The rest
 * stay in the type, and with no fallback a call fails closed.
 */
import type * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import { fieldOf } from "../schedules/internal/failures.ts"
import * as Deadline from "./Deadline.ts"
import { type DeadlineExceeded, isResilienceError, type ResilienceError } from "./Errors.ts"
import { emitLoose } from "./internal/engine/loose.ts"
import type { UserEffect } from "./internal/engine/Stage.ts"
import { carriedError } from "./internal/errors.ts"
import { type AnyFallback, withFallback } from "./internal/fallback.ts"
import type { LastKnown, Stale } from "./LastKnown.ts"

/** Gives a `B` or fails with an `E` in place of the errors `Handled`. `Seen` is the kind of value that it remembers. */
export interface Fallback<out Handled, out B, out E = never, out R = never, in Seen = unknown> {
  /** The substitute, or `undefined` to let the error stand. */
  readonly recover: (error: unknown, clock: Clock.Clock) => Effect.Effect<B, E, R> | undefined
  /** `askedAt` is when the call began, in monotonic milliseconds. */
  readonly remember?: ((value: Seen, askedAt: number) => Effect.Effect<void>) | undefined
  readonly reserve?: Duration.Input | undefined
  /** Only for the types. */
  readonly handled?: Handled
}

export interface Options<Tag extends string> {
  /** Your own errors to fall back on too, by tag. */
  readonly on?: ReadonlyArray<Tag> | undefined
  /** How much of an enclosing deadline or timeout the call must leave for the fallback. */
  readonly reserve?: Duration.Input | undefined
}

/** The errors that a fallback with these tags fires for. */
export type Trigger<Tag extends string> = ResilienceError | (Tag extends string ? { readonly _tag: Tag } : never)

const triggers = <Tag extends string>(error: unknown, { on }: Options<Tag>): error is Trigger<Tag> =>
  isResilienceError(error) || on?.includes(fieldOf(error, "_tag") as Tag) === true

/** The error to hand to a fallback, if it fires. One of ours may have travelled inside an `HttpClientError`. */
const triggerIn = <Tag extends string>(error: unknown, options: Options<Tag>): Trigger<Tag> | undefined =>
  [error, carriedError(error)].find((candidate) => triggers(candidate, options))

/**
 * Runs something else, such as another service.
 *
 * ```ts
 * Risk.protectWith({ fallback: Fallback.orElse(() => scoreLocally(id), { on: ["ScoreError"] }) })
 * ```
 */
export const orElse = <B, E, R, const Tag extends string = never>(
  substitute: (error: Trigger<NoInfer<Tag>>) => Effect.Effect<B, E, R>,
  options: Options<Tag> = {}
): Fallback<Trigger<Tag>, B, E, R> => ({
  reserve: options.reserve,
  recover: (error) => {
    const trigger = triggerIn(error, options)
    return trigger && Effect.suspend(() => substitute(trigger))
  }
})

/** Answers with a degraded value. */
export const value = <const B, const Tag extends string = never>(
  degraded: B,
  options?: Options<Tag>
): Fallback<Trigger<Tag>, B> => orElse(() => Effect.succeed(degraded), options)

/** Fails with an error of your own. */
export const fail = <E, const Tag extends string = never>(
  makeError: (error: Trigger<NoInfer<Tag>>) => E,
  options?: Options<Tag>
): Fallback<Trigger<Tag>, never, E> => orElse((error) => Effect.fail(makeError(error)), options)

/**
 * Remembers each success under `key`, and answers with the last one, marked with its age. If there is none that is
 * fresh enough, the error stands, so every error stays in the type.
 */
export const lastKnown = <A, const Tag extends string = never>(
  store: LastKnown<A>,
  key: string,
  options: Options<Tag> = {}
): Fallback<never, Stale<A>, never, never, A> => ({
  reserve: options.reserve,
  remember: (value, askedAt) => store.set(key, value, askedAt),
  recover: (error, clock) => {
    const stale = triggerIn(error, options) && store.getUnsafe(key, clock)
    return stale && Effect.succeed(stale)
  }
})

type Handlers = { readonly [Error in ResilienceError as Error["_tag"]]?: (error: Error) => UserEffect } & {
  readonly [tag: string]: (error: never) => UserEffect
}
type Results<Given> = {
  [Tag in keyof Given]: Given[Tag] extends (error: never) => infer Result ? Result : never
}[keyof Given]

/**
 * A fallback for each kind of error. It fires only for the tags given, ours included.
 *
 * ```ts
 * Fallback.byTag({ CircuitOpen: () => fromReplica, TimedOut: () => Effect.succeed("unknown") })
 * ```
 */
export const byTag = <Given extends Handlers>(
  handlers: Given,
  options: Pick<Options<never>, "reserve"> = {}
): Fallback<
  { readonly _tag: keyof Given },
  Effect.Success<Results<Given>>,
  Effect.Error<Results<Given>>,
  Effect.Services<Results<Given>>
> => ({
  reserve: options.reserve,
  recover: (failure) => {
    const tagOf = (error: unknown): string => String(fieldOf(error, "_tag"))
    const error = [failure, carriedError(failure)].find((candidate) => Object.hasOwn(handlers, tagOf(candidate)))
    const handler = error === undefined ? undefined : handlers[tagOf(error)]
    return handler && (Effect.suspend(() => handler(error as never)) as Effect.Effect<never>)
  }
})

/**
 * Applies a fallback outside a policy. With a policy, pass it to `protectWith`, which counts it under the policy's name.
 * A `reserve` can end the effect with `DeadlineExceeded`, as the deadline itself would have soon after.
 */
export const protect: {
  <Handled, B, E2, R2, Seen>(
    fallback: Fallback<Handled, B, E2, R2, Seen>
  ): <A extends Seen, E, R>(
    self: Effect.Effect<A, E, R>
  ) => Effect.Effect<A | B, Exclude<E | DeadlineExceeded, Handled> | E2, R | R2>
  <A extends Seen, E, R, Handled, B, E2, R2, Seen>(
    self: Effect.Effect<A, E, R>,
    fallback: Fallback<Handled, B, E2, R2, Seen>
  ): Effect.Effect<A | B, Exclude<E | DeadlineExceeded, Handled> | E2, R | R2>
} = dual(2, (self: UserEffect, fallback: AnyFallback) =>
  withFallback(
    fallback.reserve === undefined ? self : Deadline.reserve(self, fallback.reserve),
    fallback,
    (error, fiber) => emitLoose({ _tag: "FellBack", policy: "fallback", key: undefined, error }, fiber)
  )
)
