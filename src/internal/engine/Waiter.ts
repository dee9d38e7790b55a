import * as Deferred from "effect/Deferred"
import type * as Effect from "effect/Effect"
import type { Timer } from "../time/Timers.ts"
import type { Call } from "./Call.ts"
import type { AnyEffect, Run } from "./Stage.ts"

/** A call in a queue. It leaves by being admitted, turned away, out of time (`fire`) or interrupted. */
export abstract class Waiter implements Timer {
  at = 0
  order = 0
  index = -1
  place: Timer["place"] = undefined
  readonly call: Call
  readonly since: number
  /** Whether it is the deadline, and not `maxWait`, that bounds the wait. */
  protected readonly boundByDeadline: boolean
  private readonly verdict = Deferred.makeUnsafe<void, unknown>()

  constructor(call: Call, maxWait: number) {
    this.call = call
    this.since = call.now()
    this.boundByDeadline = call.deadline <= this.since + maxWait
    const until = Math.min(this.since + maxWait, call.deadline)
    // One level deeper than the caller, so that the refusal is in before an equal limit interrupts it.
    call.timers.set(this, until, this.since, call.timeLimit.depth + 1)
  }

  abstract fire(): void

  /** Waits for the verdict, and goes on unless the breaker has opened meanwhile. */
  thenRun(next: Run): AnyEffect {
    const { call } = this
    return call.wait(Deferred.await(this.verdict), () => {
      const refusal = call.admission?.recheck(call)
      return refusal ? call.refuse(refusal) : next(call)
    })
  }

  /** The call resumes on its own turn, so that a queue is never re-entered and the stack does not grow with it. */
  conclude(verdict: Effect.Effect<void, unknown>): void {
    this.call.timers.cancel(this)
    this.call.fiber.currentDispatcher.scheduleTask(() => Deferred.doneUnsafe(this.verdict, verdict), 0)
  }

  /** For `fire`, which is on the timers' fiber already: the call resumes before any later timer fires. */
  protected concludeNow(verdict: Effect.Effect<void, unknown>): void {
    Deferred.doneUnsafe(this.verdict, verdict)
  }

  /** The caller has left. */
  protected abandon(): void {
    this.call.timers.cancel(this)
    this.call.timers.stopIfIdle()
  }
}
