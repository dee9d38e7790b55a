// How patterns refuse cheaply: under overload, refusing is the hot path.
import type * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Exit from "effect/Exit"
import { markLocal } from "../internal/errors.ts"

type Fields<E> = Omit<E, Exclude<keyof Cause.YieldableError, "_tag">>

/** Builds an error without its constructor, whose validation and stack trace cost more than a whole call. */
export const makeError = <E extends Error>(kind: { readonly prototype: E }, fields: Fields<E>): E =>
  Object.assign(Object.create(kind.prototype), fields)

export const retryAfterField = (millis: number | undefined): { readonly retryAfter?: Duration.Duration } =>
  millis === undefined || !Number.isFinite(millis) ? {} : { retryAfter: Duration.millis(millis) }

/** A decision that no attempt starts. One may serve any number of calls. */
export class Refusal<out E = unknown> {
  readonly error: E
  readonly exit: Exit.Exit<never, E>

  constructor(error: E & object) {
    markLocal(error)
    this.error = error
    this.exit = Exit.fail(error)
  }
}

/** Fails the call with this error. No policy counts it against the dependency, or retries it. */
export const refuse = <E extends object>(error: E): Refusal<E> => new Refusal<E>(error)

/** Remembers the last refusal, since the next is nearly always the same. */
export class RefusalCache<E extends { readonly policy: string }, Reason> {
  private readonly build: (policy: string, reason: Reason, retryAfter: number | undefined, limit: string) => E
  private last: Refusal<E> | undefined = undefined
  private reason: Reason | undefined = undefined
  private retryAfter: number | undefined = undefined
  private limit = ""

  constructor(build: (policy: string, reason: Reason, retryAfter: number | undefined, limit: string) => E) {
    this.build = build
  }

  /** `wait` is rounded up, so that a caller who waits that long is never early. */
  get(policy: string, reason: Reason, wait?: number, limit = ""): Refusal<E> {
    const retryAfter = wait === undefined ? undefined : Math.ceil(wait - 1e-6)
    if (
      this.last?.error.policy !== policy ||
      this.reason !== reason ||
      this.retryAfter !== retryAfter ||
      this.limit !== limit
    ) {
      this.last = refuse(this.build(policy, reason, retryAfter, limit))
      this.reason = reason
      this.retryAfter = retryAfter
      this.limit = limit
    }
    return this.last
  }
}
