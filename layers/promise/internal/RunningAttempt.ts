import { AsyncLocalStorage, type AsyncResource } from "node:async_hooks"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { Adapter, Pattern } from "../../../src/extend/index.ts"
import * as Outcome from "../../../src/Outcome.ts"
import { timeLeft } from "../../internal/timeLeft.ts"
import type { Attempt } from "../types.ts"

export type Work = (attempt: Attempt, call: Adapter.Attempt) => unknown

/** What the attempts of one call have in common. */
export interface Caller {
  readonly signal: AbortSignal | undefined
  /** For steps that begin in a timer, which serves other calls too and has the async context of one of them. */
  readonly asyncContext: AsyncResource
  readonly holdAbandonedFor: number
}

const current = new AsyncLocalStorage<RunningAttempt>()

/** One run of the user's function. Its fields are private at run time too, since the user holds it. */
export class RunningAttempt implements Attempt {
  readonly attempt: number
  readonly #caller: Caller
  /** Undefined once the work has settled: a timer or a pool that it started must not inherit from it for ever. */
  #running: Adapter.TaskAttempt | undefined
  #controller: AbortController | undefined = undefined
  #abortReason: (() => unknown) | undefined = undefined
  /** As it was when the attempt was abandoned. */
  #deadline = Number.POSITIVE_INFINITY
  #releasePermit: (() => void) | undefined = undefined

  static current(): Attempt | undefined {
    return RunningAttempt.enclosing() && current.getStore()
  }

  /** The attempt that a call made now is nested in. */
  static enclosing(): Adapter.TaskAttempt | undefined {
    const attempt = current.getStore()
    return attempt === undefined ? undefined : attempt.#running
  }

  /**
   * The engine lifts an attempt's deadline when it ends, but abandoned work runs on, and its calls must still heed it.
   * That too has the bound of its permit, since work that never settles may have started a timer or a pool.
   */
  static timeLeftIfAbandoned(): number | undefined {
    const attempt = current.getStore()
    if (attempt === undefined || attempt.#running === undefined || attempt.#abortReason === undefined) return undefined
    const call = attempt.#running.attempt
    const left = attempt.#deadline - call.now()
    return -left > attempt.#caller.holdAbandonedFor ? undefined : left
  }

  /** Stopping it aborts the signal, and does not wait for the promise. */
  static task(work: Work, caller: Caller): Adapter.Task {
    return (running) => {
      const { speculative, attempts } = running.attempt
      const attempt = new RunningAttempt(running, caller)
      if (speculative || attempts > 1) caller.asyncContext.runInAsyncScope(() => attempt.#start(work, running))
      else attempt.#start(work, running)
      return () => caller.asyncContext.runInAsyncScope(() => attempt.#abandon(running))
    }
  }

  private constructor(running: Adapter.TaskAttempt, caller: Caller) {
    this.attempt = running.attempt.attempts
    this.#caller = caller
    this.#running = running
  }

  get signal(): AbortSignal {
    if (this.#controller === undefined) {
      this.#controller = new AbortController()
      if (this.#abortReason) this.#controller.abort(this.#abortReason())
    }
    return this.#controller.signal
  }

  get remainingMs(): number {
    const call = this.#running?.attempt
    return call && !this.#abortReason ? timeLeft(call) : 0
  }

  #start(work: Work, { attempt }: Adapter.TaskAttempt): void {
    let promise: Promise<unknown>
    try {
      promise = Promise.resolve(current.run(this, work, this, attempt))
    } catch (error) {
      promise = Promise.reject(error)
    }
    promise.then(
      (value) => this.#settle(Exit.succeed(value)),
      (error) => this.#settle(Exit.fail(error))
    )
  }

  #settle(exit: Adapter.AnyExit): void {
    const running = this.#running
    this.#running = undefined
    if (this.#abortReason === undefined) running?.end(exit)
    else if (Exit.isSuccess(exit)) Outcome.discard(exit.value)
    this.#releasePermit?.()
  }

  #abandon(running: Adapter.TaskAttempt): void {
    if (this.#abortReason) return
    const { attempt: call } = running
    const { signal, asyncContext } = this.#caller
    this.#deadline = call.deadline
    const expired = timeLeft(call) <= Adapter.timerSlack
    const message = `${call.policy.name}: the attempt ${expired ? "ran out of time" : "is no longer needed"}`
    // Lazy, since a DOMException takes a stack trace.
    this.#abortReason = signal?.aborted
      ? () => signal.reason
      : () => new DOMException(message, expired ? "TimeoutError" : "AbortError")
    this.#controller?.abort(this.#abortReason())
    const holdsPermit = call.policy.has("bulkhead")
    const end = (): void => {
      if (holdsPermit && this.#running) this.#keepPermit(call)
      running.end(Exit.interrupt())
    }
    // Work that heeds its signal gets a turn to stop, so that its permit is free by the time the caller goes on.
    if (holdsPermit) call.fiber.currentDispatcher.scheduleTask(() => asyncContext.runInAsyncScope(end), 0)
    else end()
  }

  #keepPermit(call: Adapter.Attempt): void {
    const hold = call.hold()
    hold.keepOpen()
    const release = (): void => {
      call.timers.cancel(timer)
      this.#releasePermit = undefined
      Effect.runForkWith(call.context)(hold.close())
    }
    const timer = Pattern.makeTimer(release)
    call.timers.set(timer, call.now() + this.#caller.holdAbandonedFor, call.now())
    this.#releasePermit = release
  }
}
