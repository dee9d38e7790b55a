// How policies raise their errors cheaply, and tell their own from a peer's.
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Exit from "effect/Exit"
import { fieldOf, httpReasonOf, httpResponseOf } from "../../schedules/internal/failures.ts"
import { type DeadlineExceeded, isResilienceError, type Refusal, type ResilienceError } from "../Errors.ts"

type Fields<E> = Omit<E, Exclude<keyof Cause.YieldableError, "_tag">>

/** Builds an error without its constructor, whose validation and stack trace cost more than a whole call. */
export const makeError = <E extends ResilienceError>(kind: { readonly prototype: E }, fields: Fields<E>): E =>
  Object.assign(Object.create(kind.prototype), fields)

export const retryAfterField = (millis: number | undefined): { readonly retryAfter?: Duration.Duration } =>
  millis === undefined || !Number.isFinite(millis) ? {} : { retryAfter: Duration.millis(millis) }

// A refusal that was decoded from the wire is a peer's, and says that the peer is overloaded. Ours says nothing of it.
const localRefusals = new WeakSet<object>()

export const isLocalRefusal = (error: unknown): boolean => localRefusals.has(error as object)

/** A refusal, ready to return. */
export interface Rejection<E extends Refusal | DeadlineExceeded = Refusal | DeadlineExceeded> {
  readonly error: E
  readonly exit: Exit.Exit<never, E>
}

export const reject = <E extends Refusal | DeadlineExceeded>(error: E): Rejection<E> => {
  localRefusals.add(error)
  return { error, exit: Exit.fail(error) }
}

/** Remembers the last refusal: under overload the next is nearly always the same. */
export class RejectionCache<E extends Refusal, Reason> {
  private readonly build: (policy: string, reason: Reason, retryAfter: number | undefined, limit: string) => E
  private last: Rejection<E> | undefined = undefined
  private reason: Reason | undefined = undefined
  private retryAfter: number | undefined = undefined
  private limit = ""

  constructor(build: (policy: string, reason: Reason, retryAfter: number | undefined, limit: string) => E) {
    this.build = build
  }

  /** `wait` is rounded up, so that a caller who waits that long is never early. */
  get(policy: string, reason: Reason, wait?: number, limit = ""): Rejection<E> {
    const retryAfter = wait === undefined ? undefined : Math.ceil(wait - 1e-6)
    if (
      this.last?.error.policy !== policy ||
      this.reason !== reason ||
      this.retryAfter !== retryAfter ||
      this.limit !== limit
    ) {
      this.last = reject(this.build(policy, reason, retryAfter, limit))
      this.reason = reason
      this.retryAfter = retryAfter
      this.limit = limit
    }
    return this.last
  }
}

export const firstError = (exit: Exit.Exit<unknown, unknown>): unknown =>
  Exit.isFailure(exit) ? exit.cause.reasons.find(Cause.isFailReason)?.error : undefined

/** The HTTP status of a response, or of an error that has one. */
export const statusOf = (exit: Exit.Exit<unknown, unknown> | undefined): unknown => {
  const result = exit && (Exit.isSuccess(exit) ? exit.value : firstError(exit))
  return fieldOf(httpResponseOf(result) ?? result, "status")
}

/** Where only an `HttpClientError` can travel, one of ours is its cause. Any other error is returned as it is. */
export const carriedError = (error: unknown): unknown => {
  const cause = fieldOf(httpReasonOf(error), "cause")
  return isResilienceError(cause) ? cause : error
}
