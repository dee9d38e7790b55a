/**
 * What to answer when a call cannot. A fallback fires for this package's errors and for those that `on` selects.
 * The rest stay in the type, and with no fallback a call fails closed.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import { tagOf } from "../schedules/internal/reader/fields.ts"
import * as Deadline from "./Deadline.ts"
import { type DeadlineExceeded, isResilienceError, type ResilienceError } from "./Errors.ts"
import { carriedError, findTagged } from "./internal/errors.ts"
import { type AnyFallback, type Fallback, withFallback } from "./internal/fallback.ts"
import { emitWithoutPolicy } from "./internal/Registry.ts"
import type { UserEffect } from "./internal/service.ts"
import type { LastKnown, Stale } from "./LastKnown.ts"
import * as Outcome from "./Outcome.ts"

export type { Fallback }

export interface Options<Tag extends string> {
  /** Your own errors to fall back on too, by their tag, their reason's or a cause's. */
  readonly on?: ReadonlyArray<Tag> | undefined
  /** How much of an enclosing deadline or timeout the call must leave for the fallback. */
  readonly reserve?: Duration.Input | undefined
}

/** For errors that have no tag, such as an SDK's. They stay in the type, since it cannot tell which will match. */
export interface UntaggedOptions extends Omit<Options<never>, "on"> {
  /** `"failure"` is any error that counts against the dependency: a 503 or a broken connection, but not a 404. */
  readonly on: "failure" | ((error: unknown) => boolean)
}

/** The errors that a fallback with these tags fires for. */
export type Trigger<Tag extends string> = ResilienceError | (Tag extends string ? { readonly _tag: Tag } : never)

type AnyOptions = Options<string> | UntaggedOptions

/** The error to hand to a fallback, if it fires. One of ours may have travelled inside an `HttpClientError`. */
const triggerIn = (
  error: unknown,
  outcome: Outcome.Outcome | undefined,
  { on = [] }: AnyOptions
): { readonly error: unknown } | undefined => {
  const carried = carriedError(error)
  if (on === "failure" || typeof on === "function") {
    if (isResilienceError(carried)) return { error: carried }
    const fires = on === "failure" ? Outcome.isFailure(outcome ?? Outcome.ofError(error)) : on(error)
    return fires ? { error } : undefined
  }
  const trigger = findTagged(error, (tag) => on.includes(tag)) ?? (isResilienceError(carried) ? carried : undefined)
  return trigger === undefined ? undefined : { error: trigger }
}

const make = <B, E, R>(
  substitute: (error: never) => Effect.Effect<B, E, R>,
  options: AnyOptions = {}
): Fallback<never, B, E, R> => ({
  reserve: options.reserve,
  recover: (error, _clock, outcome) => {
    const trigger = triggerIn(error, outcome, options)
    return trigger && Effect.suspend(() => substitute(trigger.error as never))
  }
})

/**
 * Runs something else, such as another service.
 *
 * ```ts
 * Risk.protectWith({ fallback: Fallback.orElse(() => scoreLocally(id), { on: ["ScoreError"] }) })
 * ```
 */
export const orElse: {
  <B, E, R, const Tag extends string = never>(
    substitute: (error: Trigger<NoInfer<Tag>>) => Effect.Effect<B, E, R>,
    options?: Options<Tag>
  ): Fallback<Trigger<Tag>, B, E, R>
  <B, E, R>(
    substitute: (error: unknown) => Effect.Effect<B, E, R>,
    options: UntaggedOptions
  ): Fallback<ResilienceError, B, E, R>
} = make

/** Answers with a degraded value. */
export const value = <const B, const Tag extends string = never>(
  degraded: B,
  options?: Options<Tag> | UntaggedOptions
): Fallback<Trigger<Tag>, B> => make(() => Effect.succeed(degraded), options)

/** Fails with an error of your own. */
export const fail: {
  <E, const Tag extends string = never>(
    makeError: (error: Trigger<NoInfer<Tag>>) => E,
    options?: Options<Tag>
  ): Fallback<Trigger<Tag>, never, E>
  <E>(makeError: (error: unknown) => E, options: UntaggedOptions): Fallback<ResilienceError, never, E>
} = <E>(makeError: (error: never) => E, options?: AnyOptions) => make((error) => Effect.fail(makeError(error)), options)

/**
 * Remembers each success under `key`, and answers with the last one, marked with its age. If there is none that is
 * fresh enough, the error stands, so every error stays in the type.
 */
export const lastKnown = <A, const Tag extends string = never>(
  store: LastKnown<A>,
  key: string,
  options: Options<Tag> | UntaggedOptions = {}
): Fallback<never, Stale<A>, never, never, A> => ({
  reserve: options.reserve,
  remember: (value, askedAt) => store.set(key, value, askedAt),
  recover: (error, clock, outcome) => {
    const stale = triggerIn(error, outcome, options) && store.getUnsafe(key, clock)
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
    const error = findTagged(failure, (tag) => Object.hasOwn(handlers, tag))
    const tag = tagOf(error)
    const handler = tag === undefined ? undefined : handlers[tag]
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
    (error, fiber) => emitWithoutPolicy({ _tag: "FellBack", policy: "fallback", key: undefined, error }, fiber)
  )
)
