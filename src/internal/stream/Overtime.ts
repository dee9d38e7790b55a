import * as Exit from "effect/Exit"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { DeadlineExceeded, TimedOut } from "../../Errors.ts"
import type { Call } from "../engine/Call.ts"
import type { Engine } from "../engine/Engine.ts"
import { firstError } from "../errors.ts"
import { makeTimer, type Timer } from "../time/Timers.ts"

/** The time limit on what goes on after its call has returned: the rest of a stream, or a response's body. */
export class Overtime {
  private readonly call: Call
  private readonly timer: Timer
  /** The timeout that will fire, or undefined when the deadline comes first. */
  private timeout: number | undefined = undefined

  /** `onExpiry` must not throw. The expiry has been counted and reported, but not to the breaker. */
  constructor(engine: Engine, call: Call, onExpiry: (error: TimedOut | DeadlineExceeded) => void) {
    this.call = call
    this.timer = makeTimer(() =>
      onExpiry(firstError(engine.attempts.expire(call, Exit.void, this.timeout)) as TimedOut | DeadlineExceeded)
    )
  }

  /** Expires `timeout` milliseconds after `since`, which is now by default, or at the deadline if that is sooner. */
  limit(timeout: number, since?: number): void {
    const { call } = this
    const now = nowOf(call.clock)
    const at = (since ?? now) + timeout
    this.timeout = at < call.deadline ? timeout : undefined
    call.timers.set(this.timer, Math.min(at, call.deadline), now)
  }

  cancel(): void {
    this.call.timers.cancel(this.timer)
  }
}
