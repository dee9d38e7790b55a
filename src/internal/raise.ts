// How policies raise their errors cheaply.
import type * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Exit from "effect/Exit"
import type { DeadlineExceeded, Refusal, ResilienceError } from "../Errors.ts"
import { markLocal } from "./errors.ts"

type Fields<E> = Omit<E, Exclude<keyof Cause.YieldableError, "_tag">>

/** Builds an error without its constructor, whose validation and stack trace cost more than a whole call. */
export const makeError = <E extends ResilienceError>(kind: { readonly prototype: E }, fields: Fields<E>): E =>
  Object.assign(Object.create(kind.prototype), fields)

export const retryAfterField = (millis: number | undefined): { readonly retryAfter?: Duration.Duration } =>
  millis === undefined || !Number.isFinite(millis) ? {} : { retryAfter: Duration.millis(millis) }

/** A refusal, ready to return. */
export interface ReadyRefusal<E extends Refusal | DeadlineExceeded = Refusal | DeadlineExceeded> {
  readonly error: E
  readonly exit: Exit.Exit<never, E>
}

export const readyRefusal = <E extends Refusal | DeadlineExceeded>(error: E): ReadyRefusal<E> => {
  markLocal(error)
  return { error, exit: Exit.fail(error) }
}

/** Remembers the last refusal: under overload the next is nearly always the same. */
export class RefusalCache<E extends Refusal, Reason> {
  private readonly build: (policy: string, reason: Reason, retryAfter: number | undefined, limit: string) => E
  private last: ReadyRefusal<E> | undefined = undefined
  private reason: Reason | undefined = undefined
  private retryAfter: number | undefined = undefined
  private limit = ""

  constructor(build: (policy: string, reason: Reason, retryAfter: number | undefined, limit: string) => E) {
    this.build = build
  }

  /** `wait` is rounded up, so that a caller who waits that long is never early. */
  get(policy: string, reason: Reason, wait?: number, limit = ""): ReadyRefusal<E> {
    const retryAfter = wait === undefined ? undefined : Math.ceil(wait - 1e-6)
    if (
      this.last?.error.policy !== policy ||
      this.reason !== reason ||
      this.retryAfter !== retryAfter ||
      this.limit !== limit
    ) {
      this.last = readyRefusal(this.build(policy, reason, retryAfter, limit))
      this.reason = reason
      this.retryAfter = retryAfter
      this.limit = limit
    }
    return this.last
  }
}
