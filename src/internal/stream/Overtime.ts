import * as Exit from "effect/Exit"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { DeadlineExceeded, TimedOut } from "../../Errors.ts"
import type { Call } from "../engine/Call.ts"
import type { Engine } from "../engine/Engine.ts"
import { firstError } from "../errors.ts"
import { inBackground } from "../time/background.ts"
import { makeTimer, type Timer, Timers } from "../time/Timers.ts"

/** The time limit on what goes on after its call has returned: the rest of a stream, or a response's body. */
export class Overtime {
  private readonly call: Call
  private readonly timer: Timer
  private timers: Timers
  private running = false
  private timeout = Number.POSITIVE_INFINITY
  private since = 0
  /** The call's deadline when the timer was set. */
  private deadline = Number.POSITIVE_INFINITY

  /** `onExpiry` must not throw. The expiry has been counted and reported, but not to the breaker. */
  constructor(engine: Engine, call: Call, onExpiry: (error: TimedOut | DeadlineExceeded) => void) {
    this.call = call
    this.timers = call.timers
    this.timer = makeTimer(() => {
      this.running = false
      const timedOut = this.since + this.timeout < this.deadline
      // A server lifts its deadline once the handler has returned a streamed body, which this may be feeding.
      if (!timedOut && call.deadline > this.deadline) return this.limit(this.timeout, this.since)
      const expired = engine.attempts.expire(call, Exit.void, timedOut ? this.timeout : undefined)
      onExpiry(firstError(expired) as TimedOut | DeadlineExceeded)
    })
  }

  /** Expires `timeout` milliseconds after `since`, which is now by default, or at the deadline if that is sooner. */
  limit(timeout: number, since?: number): void {
    const { call } = this
    const now = nowOf(call.clock)
    this.timeout = timeout
    this.since = since ?? now
    this.deadline = call.deadline
    this.running = true
    this.timers.set(this.timer, Math.min(this.since + timeout, this.deadline), now)
  }

  cancel(): void {
    this.running = false
    this.timers.cancel(this.timer)
  }

  /** The limit still applies, but the process no longer stays alive just to enforce it. */
  moveToBackground(): void {
    const { call, timers } = this
    timers.cancel(this.timer)
    timers.stopIfIdle()
    this.timers = Timers.of(inBackground(call.clock), call.fiber)
    if (this.running) this.limit(this.timeout, this.since)
  }
}
