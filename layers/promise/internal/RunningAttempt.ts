import { AsyncLocalStorage, type AsyncResource } from "node:async_hooks"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { Adapter, Pattern } from "../../../src/extend/index.ts"
import * as Outcome from "../../../src/Outcome.ts"
import type { Attempt } from "../types.ts"

export type Work = (attempt: Attempt, call: Adapter.Attempt) => unknown

/** What the attempts of one call have in common. */
export interface Caller {
  readonly signal: AbortSignal | undefined
  /** Set where an attempt may start from a timer that serves other calls too, and so has their async context. */
  readonly asyncContext: AsyncResource | undefined
  readonly holdAbandonedFor: number
}

/** What a call takes from the attempt that it is made in. */
export interface Enclosing {
  readonly call: Adapter.Attempt
  /** Holds the deadline, and the way to the permits that a nested call may borrow. */
  readonly context: Context.Context<never>
}

const current = new AsyncLocalStorage<RunningAttempt>()

/** One run of the user's function. Its fields are private at run time too, since the user holds it. */
export class RunningAttempt implements Attempt {
  readonly attempt: number
  readonly #caller: Caller
  /** Undefined once the work has settled: a timer or a pool that it started must not inherit from it for ever. */
  #running: Enclosing | undefined
  #controller: AbortController | undefined = undefined
  #abortReason: (() => unknown) | undefined = undefined
  /** Takes the result, for the engine or, once the attempt is abandoned, to free what it holds. */
  #onSettled: ((exit: Adapter.AnyExit) => void) | undefined

  static current(): Attempt | undefined {
    return RunningAttempt.enclosing() && current.getStore()
  }

  static enclosing(): Enclosing | undefined {
    const attempt = current.getStore()
    return attempt === undefined ? undefined : attempt.#running
  }

  /** The work as one attempt of `call`. Interrupting it aborts the signal, and does not wait for the promise. */
  static run(work: Work, call: Adapter.Attempt, caller: Caller): Adapter.AnyEffect {
    return Effect.callback((resume) => {
      const attempt = new RunningAttempt(call, caller, resume)
      if (caller.asyncContext) caller.asyncContext.runInAsyncScope(() => attempt.#start(work, call))
      else attempt.#start(work, call)
      return Effect.suspend(() => attempt.#abandon(call))
    })
  }

  private constructor(call: Adapter.Attempt, caller: Caller, resume: (exit: Adapter.AnyExit) => void) {
    this.attempt = call.attempts
    this.#caller = caller
    this.#running = { call, context: (Fiber.getCurrent() as Adapter.AnyFiber).context }
    this.#onSettled = resume
  }

  get signal(): AbortSignal {
    if (this.#controller === undefined) {
      this.#controller = new AbortController()
      if (this.#abortReason) this.#controller.abort(this.#abortReason())
    }
    return this.#controller.signal
  }

  get remainingMs(): number {
    const call = this.#running?.call
    return call && !this.#abortReason ? Math.max(0, timeLeft(call)) : 0
  }

  #start(work: Work, call: Adapter.Attempt): void {
    const rejected = (error: unknown): void => this.#settle(Exit.fail(error))
    try {
      Promise.resolve(current.run(this, work, this, call)).then((value) => this.#settle(Exit.succeed(value)), rejected)
    } catch (error) {
      rejected(error)
    }
  }

  #settle(exit: Adapter.AnyExit): void {
    const onSettled = this.#onSettled
    this.#running = this.#onSettled = undefined
    if (this.#abortReason && Exit.isSuccess(exit)) Outcome.discard(exit.value)
    onSettled?.(exit)
  }

  #abandon(call: Adapter.Attempt): Effect.Effect<void> {
    const { signal } = this.#caller
    const expired = timeLeft(call) <= Adapter.timerSlack
    const message = `${call.policy.name}: the attempt ${expired ? "ran out of time" : "is no longer needed"}`
    // Lazy, since a DOMException takes a stack trace.
    this.#abortReason = signal?.aborted
      ? () => signal.reason
      : () => new DOMException(message, expired ? "TimeoutError" : "AbortError")
    this.#onSettled = undefined
    this.#controller?.abort(this.#abortReason())
    if (!call.policy.has("bulkhead")) return Effect.void
    // Work that heeds its signal gets a turn to stop, so that its permit is free by the time the caller goes on.
    return Effect.map(Effect.yieldNow, () => this.#running && this.#keepPermit(call))
  }

  #keepPermit(call: Adapter.Attempt): void {
    const hold = call.hold()
    hold.keepOpen()
    const release = (): void => {
      call.timers.cancel(timer)
      this.#onSettled = undefined
      Effect.runForkWith(call.context)(hold.close())
    }
    const timer = Pattern.makeTimer(release)
    call.timers.set(timer, call.now() + this.#caller.holdAbandonedFor, call.now())
    this.#onSettled = release
  }
}

const timeLeft = (call: Adapter.Attempt): number =>
  Math.min(call.remaining(), call.startedAt + call.timeout - call.now())
