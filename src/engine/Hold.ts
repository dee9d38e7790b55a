import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { nowOf } from "../../schedules/internal/time.ts"
import type { DeadlineExceeded, TimedOut } from "../Errors.ts"
import type * as Contract from "../extend/contract.ts"
import type { AnyExit, Call, Permit } from "../extend/contract.ts"
import { inBackground } from "../internal/time/background.ts"
import type { TimeLimit } from "../internal/time/TimeLimit.ts"
import { afterStall, makeTimer, type Timer, Timers } from "../internal/time/Timers.ts"
import { isFailure, type Reading } from "../Outcome.ts"
import { expire } from "./expire.ts"
import type { Pipeline } from "./Frame.ts"
import type { Held, Result } from "./Result.ts"

type OnExpiry = (error: TimedOut | DeadlineExceeded) => void

export class Hold implements Contract.Hold, Held {
  closed = false
  /** Whether the attempt is still to be counted as a success or a failure. One that times out is counted as that. */
  uncounted = false
  keptOpen = false
  private readonly call: Call
  private readonly policy: Pipeline
  private readonly dispose: ((exit: AnyExit) => Effect.Effect<void>) | undefined
  /** Innermost first. */
  private readonly permits: Array<readonly [Permit, Result]> = []
  private failure: { readonly exit: AnyExit; readonly reading: Reading } | undefined = undefined
  private holdTimer: HoldTimer | undefined = undefined
  private limit: TimeLimit | undefined = undefined

  constructor(call: Call, policy: Pipeline, dispose: ((exit: AnyExit) => Effect.Effect<void>) | undefined) {
    this.call = call
    this.policy = policy
    this.dispose = dispose
  }

  defer(permit: Permit, result: Result): boolean {
    if (!this.closed) this.permits.push([permit, result])
    return !this.closed
  }

  /** The work has returned, but the calls that its stream goes on to make are still nested in it, and may use its permit. */
  keepEnclosing(limit: TimeLimit): void {
    if (this.closed) return
    this.limit = limit
    limit.attempt = this.call
  }

  fail(cause: Cause.Cause<unknown>): void {
    const exit = Exit.failCause(cause)
    const reading = this.policy.read(this.call, exit)
    if (isFailure(reading.outcome)) this.failure ??= { exit, reading }
  }

  timer(onExpiry: OnExpiry): HoldTimer {
    this.holdTimer = new HoldTimer(this.call, this.policy, (error) => {
      this.uncounted = false
      onExpiry(error)
    })
    return this.holdTimer
  }

  keepOpen(): void {
    this.keptOpen = true
  }

  close(exit: AnyExit = Exit.void): Effect.Effect<void> {
    if (this.closed) return Effect.void
    return Effect.uninterruptibleMask(() => {
      if (this.closed) return Effect.void
      this.closed = true
      this.holdTimer?.stop()
      if (this.limit) this.limit.attempt = undefined
      if (this.uncounted) this.policy.counts[this.failure ? "failed" : "successful"]++
      const disposed = Effect.suspend(() => this.dispose?.(exit) ?? Effect.void)
      return Effect.onExitPrimitive(disposed, () => this.releasePermits())
    })
  }

  /** Each permit leaves even if what came before it has failed. */
  private releasePermits(): Effect.Effect<void> | undefined {
    for (let next = this.permits.shift(); next; next = this.permits.shift()) {
      const rest = this.leave(...next)
      if (rest) return Effect.onExitPrimitive(rest, () => this.releasePermits())
    }
    return undefined
  }

  private leave(permit: Permit, result: Result): Effect.Effect<void> | undefined {
    const { failure } = this
    const amended = failure && !isFailure(result.outcome) ? result.withExit(failure.exit, failure.reading) : result
    try {
      const rest = permit.leave?.(amended)
      return Effect.isEffect(rest) ? (rest as Effect.Effect<void>) : undefined
    } catch (defect) {
      return Effect.die(defect)
    }
  }
}

class HoldTimer implements Contract.HoldTimer {
  private readonly call: Call
  private readonly timer: Timer
  private timers: Timers
  private state: "idle" | "running" | "stopped" = "idle"
  private timeout = Number.POSITIVE_INFINITY
  private since = 0
  private extended = false

  constructor(call: Call, policy: Pipeline, onExpiry: OnExpiry) {
    this.call = call
    this.timers = call.timers
    this.timer = makeTimer((now, stalled) => {
      const timeoutAt = this.since + this.timeout
      // The deadline that the timer was set for has ended with its call, as a server's does when a handler returns.
      if (Math.min(timeoutAt, call.deadline) > this.timer.at) return this.limit(this.timeout, this.since)
      if (stalled > 0 && !this.extended) {
        this.extended = true
        return this.timers.set(this.timer, afterStall(now, stalled, this.timeout, call.deadline), now)
      }
      this.state = "idle"
      onExpiry(expire(policy, call, timeoutAt < call.deadline ? this.timeout : undefined))
    })
  }

  limit(timeout: number, since?: number): void {
    if (this.state === "stopped") return
    this.timeout = timeout
    this.extended = false
    this.state = "running"
    // A stream comes here after every element, and most have no deadline to read the clock for.
    if (Math.min(timeout, this.call.deadline) === Number.POSITIVE_INFINITY) {
      this.timers.cancel(this.timer)
      return
    }
    const now = nowOf(this.call.clock)
    this.since = since ?? now
    this.timers.set(this.timer, Math.min(this.since + timeout, this.call.deadline), now)
  }

  stop(): void {
    this.state = "stopped"
    this.timers.cancel(this.timer)
  }

  moveToBackground(): void {
    const { call, timers } = this
    timers.cancel(this.timer)
    timers.stopIfIdle()
    this.timers = Timers.of(inBackground(call.clock), call.fiber)
    if (this.state === "running") this.limit(this.timeout, this.since)
  }
}
