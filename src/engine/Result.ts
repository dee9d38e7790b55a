import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { chainOf } from "../../schedules/internal/reader/chain.ts"
import { fieldOf } from "../../schedules/internal/reader/fields.ts"
import type * as Contract from "../extend/contract.ts"
import type { AnyExit, AnyFiber, Attempt, Permit } from "../extend/contract.ts"
import { firstError } from "../internal/errors.ts"
import * as Outcome from "../Outcome.ts"
import { allowsAnother, type Frame } from "./Frame.ts"

/** What a result needs of its attempt's `Hold`. */
export interface Held {
  readonly closed: boolean
  readonly keptOpen: boolean
  close(exit: AnyExit): Effect.Effect<void>
  /** Has the permit leave when the hold closes. Returns false if it has closed already. */
  defer(permit: Permit, result: Result): boolean
}

interface EndedAttempt extends Attempt {
  readonly hasNestedWrite: boolean
}

export const readingOf = (outcome: Outcome.Outcome, source: string): Outcome.Reading => ({
  outcome,
  source,
  status: undefined,
  retryAfter: undefined,
  retryable: true,
  headers: undefined
})

const nothingSent = readingOf("ignored", "no attempt")

export class Result implements Contract.Result {
  readonly call: EndedAttempt
  readonly exit: AnyExit
  readonly reading: Outcome.Reading
  readonly outcome: Outcome.Outcome
  readonly started: boolean
  readonly abandoned: boolean
  readonly elapsed: number
  /** The innermost frame that the attempt had entered. */
  readonly passed: Frame | undefined
  readonly hold: Held | undefined
  private discarded = false

  constructor(
    call: EndedAttempt,
    exit: AnyExit,
    passed: Frame | undefined,
    reading = nothingSent,
    abandoned = Exit.hasInterrupts(exit),
    elapsed = 0,
    hold?: Held
  ) {
    this.call = call
    this.exit = exit
    this.reading = reading
    this.outcome = reading.outcome
    this.started = reading !== nothingSent
    this.abandoned = abandoned
    this.elapsed = elapsed
    this.passed = passed
    this.hold = hold
  }

  get held(): boolean {
    return this.hold !== undefined
  }

  /** Whether `discard` has anything to free. */
  get isOpen(): boolean {
    if (this.hold) return !this.hold.closed
    return !this.discarded && this.reading.status !== undefined
  }

  /** The value or the error. */
  get answer(): unknown {
    return Exit.isSuccess(this.exit) ? this.exit.value : firstError(this.exit)
  }

  /** A conflict undoes a whole transaction, but a request that was never sent says nothing of the steps before it. */
  get tookNoEffect(): boolean {
    return !this.started || this.outcome === "conflict" || (this.outcome === "unsent" && !this.call.hasNestedWrite)
  }

  get fiber(): AnyFiber {
    return this.call.fiber
  }

  get context(): Context.Context<never> {
    return this.call.context
  }

  withExit(exit: AnyExit, reading = this.reading, abandoned = this.abandoned): Result {
    return new Result(this.call, exit, this.passed, reading, abandoned, this.elapsed, this.hold)
  }

  forbidsRetry(): "NotIdempotent" | "AlreadyRetried" | undefined {
    const { call } = this
    const { protocol } = call.options
    const safe = call.idempotent || this.tookNoEffect || protocol?.allowsRepeat?.(this)
    return protocol?.forbidsRetry?.(this) ?? (safe ? undefined : "NotIdempotent")
  }

  allowsAnother(): boolean {
    return allowsAnother(this.passed, this.call)
  }

  discard(): Effect.Effect<void> | undefined {
    if (this.hold?.keptOpen) return undefined
    if (this.hold) return this.hold.close(Exit.isFailure(this.exit) ? this.exit : Exit.interrupt())
    this.discarded = true
    if (Exit.isSuccess(this.exit)) Outcome.discard(this.exit.value)
    else for (const error of chainOf(this.answer)) Outcome.discard(fieldOf(error, "response"))
    return undefined
  }
}

export const discardAll = (results: ReadonlyArray<Result>): Effect.Effect<void> | undefined => {
  const closing = results.flatMap((result) => result.discard() ?? [])
  return closing.length === 0 ? undefined : Effect.all(closing, { discard: true })
}
