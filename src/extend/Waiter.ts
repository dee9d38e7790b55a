import * as Effect from "effect/Effect"
import type * as Scheduler from "effect/Scheduler"
import type { Timer } from "../internal/time/Timers.ts"
import type { AnyFiber, Call, Result } from "./contract.ts"
import type { Refusal } from "./Refusal.ts"

const dispatchers = new WeakMap<Scheduler.Scheduler, Scheduler.SchedulerDispatcher>()

/** Waiters share one, so that those resumed together cost one turn of the event loop. `runSync` turns only a fiber's own. */
const dispatcherFor = (fiber: AnyFiber): Scheduler.SchedulerDispatcher => {
  const { scheduler } = fiber.cache
  if (scheduler.executionMode === "sync") return fiber.currentDispatcher
  let dispatcher = dispatchers.get(scheduler)
  if (dispatcher === undefined) {
    dispatcher = scheduler.makeDispatcher()
    dispatchers.set(scheduler, dispatcher)
  }
  return dispatcher
}

/**
 * A call in a queue, and the permit that a guard returns for it. It leaves the queue exactly once: when it is resumed,
 * runs out of time or is interrupted.
 */
export abstract class Waiter<Answer = Refusal | undefined> implements Timer {
  at = 0
  order = 0
  index = -1
  place: Timer["place"] = undefined
  readonly heedsDeadline = true
  readonly call: Call
  readonly since: number
  /** Whether it is still in the queue. */
  waiting = true
  private givesUpAt: number
  private answer: Effect.Effect<Answer, unknown> | undefined = undefined
  /** Resumes the call's fiber. A `Deferred` would keep several times as much alive for each call in the queue. */
  private wake: ((answer: Effect.Effect<Answer, unknown>) => void) | undefined = undefined

  constructor(call: Call, maxWait: number) {
    this.call = call
    this.since = call.now()
    this.givesUpAt = this.since + maxWait
    this.setTimer(this.since)
  }

  /** Only its own call awaits this. */
  get ready(): Effect.Effect<Answer, unknown> {
    return Effect.callback((resume) => {
      if (this.answer) resume(this.answer)
      else this.wake = resume
    })
  }

  /** Takes it out of the queue. */
  protected abstract dequeue(): void

  /** The answer for a call that has waited as long as it may, and has just been dequeued. */
  protected abstract expired(atDeadline: boolean): Answer

  /** The call goes on in a later turn of the scheduler, so that a queue is never re-entered. */
  resume(answer: Effect.Effect<Answer, unknown>): void {
    if (!this.stopWaiting()) return
    dispatcherFor(this.call.fiber).scheduleTask(() => this.deliver(answer), 0)
  }

  /** The call goes on at once, on this stack. */
  resumeNow(answer: Effect.Effect<Answer, unknown>): void {
    if (this.stopWaiting()) this.deliver(answer)
  }

  /** Moves the end of its wait. The call's deadline still applies. */
  protected giveUpAt(at: number): void {
    if (at === this.givesUpAt) return
    this.givesUpAt = at
    this.setTimer(this.call.now())
  }

  fire(now: number): void {
    // The deadline that the timer was set for has ended with the call that it belonged to.
    if (Math.min(this.givesUpAt, this.call.deadline) > this.at) {
      this.setTimer(now)
      return
    }
    this.stopWaiting()
    // This is the timers' fiber already, and the call must go on before any later timer fires.
    this.deliver(Effect.succeed(this.expired(this.call.deadline <= this.givesUpAt)))
  }

  /** A subclass that has more to give back calls this first. */
  leave(_result?: Result): unknown {
    if (this.stopWaiting()) this.call.timers.stopIfIdle()
    return undefined
  }

  private deliver(answer: Effect.Effect<Answer, unknown>): void {
    const { wake } = this
    this.answer ??= answer
    this.wake = undefined
    wake?.(answer)
  }

  /** Returns whether it was waiting. */
  private stopWaiting(): boolean {
    if (!this.waiting) return false
    this.waiting = false
    this.call.timers.cancel(this)
    this.dequeue()
    return true
  }

  private setTimer(now: number): void {
    // One level deeper than the caller, so that the answer is in before an equal limit interrupts it.
    this.call.timers.set(this, Math.min(this.givesUpAt, this.call.deadline), now, this.call.depth + 1)
  }
}
