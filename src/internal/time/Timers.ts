import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Scheduler from "effect/Scheduler"
import { liveClock, nowOf } from "../../../schedules/internal/time.ts"
import { TimerQueue, type TimerQueueItem } from "../collections/TimerQueue.ts"

export interface Timer extends TimerQueueItem {
  /** Runs on the sleeper's fiber, and must not throw. `stalled` is how long this process kept it waiting. */
  fire(now: number, stalled: number): void
}

export const makeTimer = <Fire extends Timer["fire"]>(fire: Fire): Timer & { fire: Fire } => ({
  at: 0,
  order: 0,
  index: -1,
  place: undefined,
  fire
})

/** A platform's timer can fire this much before the monotonic clock reaches its time. */
export const timerSlack = 1

/** After a stall, how long work may run past its deadline: enough to read an answer that waits in its socket. */
const graceMillis = 50

/** The new end of a limit that a stall has used up. The dependency is not to blame for our pause, so it gets that time, once. */
export const afterStall = (now: number, stalled: number, timeout: number, deadline: number): number =>
  Math.min(now + Math.min(stalled, timeout), Math.max(deadline, now + graceMillis))

/** While timers are being set, the sleeper wakes this often, so a new one seldom restarts it. It outlives the last by no more. */
const napMillis = 250
/** A wake this late was held up by our own event loop. Less is the ordinary jitter of timers. */
const stallMillis = 20
/** Keeps float error from rounding a whole number of milliseconds up to the next. */
const rounding = 1e-6
/** Of timers due together, the more deeply nested fires first. */
const depthWeight = 2 ** 44

const byClock = new WeakMap<Clock.Clock, Timers>()
/** Those of the platform's clock, which nearly every call wants. */
let live: Timers | undefined

/**
 * Every pending expiry on one `Clock`, served by one sleeping fiber. Nearly all timeouts are cancelled, and an entry
 * here costs a small fraction of a fiber and a platform timer.
 */
export class Timers {
  /** How long the event loop has been seen to stall, in all. */
  stalledFor = 0
  private readonly clock: Clock.Clock
  private readonly context: Context.Context<never>
  private readonly pending = new TimerQueue<Timer>()
  private started = 0
  private sleeper: Fiber.Fiber<void> | undefined = undefined
  private wakeAt = Number.POSITIVE_INFINITY
  /** Whether it will wake within `napMillis`, so that a cancellation need not stop it. */
  private napping = false

  static of(clock: Clock.Clock, fiber: Fiber.Fiber<unknown, unknown>): Timers {
    if (clock === liveClock && live) return live
    let timers = byClock.get(clock)
    if (timers === undefined) {
      timers = new Timers(clock, fiber.cache.scheduler)
      byClock.set(clock, timers)
    }
    if (clock === liveClock) live = timers
    return timers
  }

  private constructor(clock: Clock.Clock, scheduler: Scheduler.Scheduler) {
    this.clock = clock
    // The sleeper serves every caller, so it must not keep one caller's span or services alive.
    this.context = Context.make(Clock.Clock, clock).pipe(
      Context.add(Scheduler.Scheduler, scheduler),
      Context.add(Scheduler.PreventSchedulerYield, true)
    )
  }

  /** Starts the timer, or moves it if it is running. */
  set(timer: Timer, at: number, now: number, depth = 0): void {
    if (at === Number.POSITIVE_INFINITY) {
      this.cancel(timer)
      return
    }
    timer.order = this.started++ - depth * depthWeight
    this.pending.set(timer, at)
    // An overdue sleeper may never wake: worker platforms drop a request's timers when the request ends.
    if (at < this.wakeAt || now > this.wakeAt + napMillis) this.sleep(Math.min(at, now + napMillis), now, true)
  }

  cancel(timer: Timer): void {
    this.pending.delete(timer)
    if (!this.napping) this.stopIfIdle()
  }

  /** Ends the sleeper now if nothing is pending, for when no further call is expected soon. */
  stopIfIdle(): void {
    if (this.pending.size === 0) this.stop()
  }

  private stop(): void {
    const sleeper = this.sleeper
    this.sleeper = undefined
    this.wakeAt = Number.POSITIVE_INFINITY
    sleeper?.interruptUnsafe()
  }

  private sleep(until: number, now: number, napping: boolean): void {
    this.stop()
    const due = Math.min(until, this.pending.first?.at ?? until)
    const millis = Math.max(1, Math.ceil(due - now - rounding))
    const startedBefore = this.started
    this.wakeAt = Math.max(due, now)
    this.napping = napping
    const sleeper = Effect.runForkWith(this.context)(this.clock.sleep(Duration.millis(millis)))
    this.sleeper = sleeper
    sleeper.addObserver(() => {
      if (this.sleeper === sleeper) this.wake(this.started !== startedBefore)
    })
  }

  private wake(busy: boolean): void {
    // The sleep is trusted over the clock, which may lag it by `timerSlack`.
    const now = Math.max(nowOf(this.clock), this.wakeAt) + rounding
    const dueAt = Math.min(this.wakeAt, this.pending.first?.at ?? now)
    const stalled = now - dueAt >= stallMillis ? now - dueAt : 0
    this.stalledFor += stalled
    this.sleeper = undefined
    this.wakeAt = Number.POSITIVE_INFINITY
    // Timers that these set wait for the next round, so a round always ends.
    for (let left = this.pending.size; left > 0; left--) {
      const timer = this.pending.first
      if (timer === undefined || timer.at > now) break
      this.pending.delete(timer)
      timer.fire(now, stalled)
    }
    const next = this.pending.first
    if (next === undefined) this.stop()
    else if (next.at < this.wakeAt) {
      const present = Math.max(nowOf(this.clock), now - rounding)
      this.sleep(busy ? present + napMillis : next.at, present, busy)
    }
  }
}
