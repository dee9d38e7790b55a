import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"
import { Heap, type HeapNode } from "../../internal/collections/Heap.ts"
import { makeTimer } from "../../internal/time/Timers.ts"

export interface Timer extends HeapNode {
  fire(): void
}

/** How many tasks and timers run before the host's event loop gets a turn. */
const stepsPerSlice = 20_000

/**
 * A `Clock` and a `Scheduler` over one loop: run every task that is ready, then jump to the next timer. Time moves only
 * when no fiber can, so a run depends on nothing but its seed.
 */
export class VirtualTime {
  private readonly timers = new Heap<Timer>()
  private timersSet = 0
  private tasks: Array<() => void> = []
  private elapsed = 0
  private origin = 0
  private nanos: bigint | undefined = 0n
  /** Set while every fiber waits on something outside, such as a promise. */
  private onWork: (() => void) | undefined = undefined

  readonly clock: Clock.Clock = this.makeClock()

  /** Milliseconds since `startStopwatch`. */
  get now(): number {
    return this.elapsed - this.origin
  }

  startStopwatch(): void {
    this.origin = this.elapsed
  }

  /** The clock of a machine whose time of day is ahead by whole milliseconds. Its monotonic time is the same. */
  clockAhead(by: number): Clock.Clock {
    if (by === 0) return this.clock
    const millis = () => this.clock.currentTimeMillisUnsafe() + by
    const nanos = () => this.clock.currentTimeNanosUnsafe() + BigInt(by) * 1_000_000n
    return {
      ...this.clock,
      currentTimeMillisUnsafe: millis,
      currentTimeMillis: Effect.sync(millis),
      currentTimeNanosUnsafe: nanos,
      currentTimeNanos: Effect.sync(nanos)
    }
  }

  /** Timers that are due together fire in the order in which they were set. */
  set(timer: Timer, at: number): void {
    timer.order = this.timersSet++
    // Whole nanoseconds, so that the clock reads exactly what the timer asked for.
    this.timers.set(timer, Math.max(this.elapsed, Math.round((this.origin + at) * 1e6) / 1e6))
    this.onWork?.()
  }

  at(at: number, fire: () => void): Timer {
    const timer = makeTimer(fire)
    this.set(timer, at)
    return timer
  }

  cancel(timer: Timer): void {
    this.timers.delete(timer)
  }

  /** Runs the effect to its end in this time. `betweenSlices` runs now and then on the caller's own fiber and clock. */
  run<A, E, R>(effect: Effect.Effect<A, E, R>, betweenSlices: Effect.Effect<void>): Effect.Effect<A, E, R> {
    const start = Effect.map(Effect.context<R>(), (context) => {
      const virtual = context.pipe(
        Context.add(Clock.Clock, this.clock),
        Context.add(Scheduler.Scheduler, new Scheduler.MixedScheduler("sync", (task) => this.enqueue(task)))
      )
      const fiber = Effect.runForkWith(virtual)(effect)
      fiber.addObserver(() => this.onWork?.())
      return fiber
    })
    return Effect.acquireUseRelease(
      start,
      (fiber) => Effect.flatten(this.advanceUntil(() => fiber.pollUnsafe(), betweenSlices)),
      // Finalizers may sleep or yield, so an interrupted run needs time to go on until they are done.
      (fiber) => {
        fiber.interruptUnsafe()
        return this.advanceUntil(() => fiber.pollUnsafe(), Effect.void)
      }
    )
  }

  private advanceUntil<A>(poll: () => A | undefined, betweenSlices: Effect.Effect<void>): Effect.Effect<A> {
    const idle = Effect.callback<void>((resume) => {
      if (poll() !== undefined || this.tasks.length + this.timers.size > 0) return resume(Effect.void)
      this.onWork = () => {
        this.onWork = undefined
        resume(Effect.void)
      }
    })
    const slice: Effect.Effect<A> = Effect.suspend(() => {
      for (let steps = 0, taken = 1; taken > 0 && steps < stepsPerSlice && poll() === undefined; steps += taken) {
        taken = this.step()
      }
      const result = poll()
      if (result !== undefined) return Effect.succeed(result)
      return betweenSlices.pipe(Effect.andThen(idle), Effect.andThen(Effect.yieldNow), Effect.andThen(slice))
    })
    return slice
  }

  /** Runs the ready tasks or else the next timer, and says how many things that was. */
  private step(): number {
    const ready = this.tasks
    if (ready.length > 0) {
      this.tasks = []
      for (const task of ready) task()
      return ready.length
    }
    const timer = this.timers.first
    if (timer === undefined) return 0
    const { order } = timer
    this.elapsed = timer.at
    this.nanos = undefined
    timer.fire()
    // Removed only now, so that one which sets itself again, as arrivals do, need not travel down the heap and back.
    if (timer.order === order) this.timers.delete(timer)
    return 1
  }

  private enqueue(task: () => void): () => void {
    let cancelled = false
    this.tasks.push(() => cancelled || task())
    this.onWork?.()
    return () => {
      cancelled = true
    }
  }

  private makeClock(): Clock.Clock {
    const millis = () => Math.floor(this.elapsed)
    const nanos = () => {
      this.nanos ??= BigInt(Math.round(this.elapsed * 1e6))
      return this.nanos
    }
    return {
      currentTimeMillisUnsafe: millis,
      currentTimeMillis: Effect.sync(millis),
      currentTimeNanosUnsafe: nanos,
      currentTimeNanos: Effect.sync(nanos),
      monotonicTimeNanosUnsafe: nanos,
      monotonicTimeNanos: Effect.sync(nanos),
      sleep: (duration) => {
        const wait = Duration.toMillis(duration)
        if (wait <= 0) return Effect.yieldNow
        if (wait === Number.POSITIVE_INFINITY) return Effect.never
        return Effect.callback((resume) => {
          const timer = this.at(this.now + wait, () => resume(Effect.void))
          return Effect.sync(() => this.cancel(timer))
        })
      }
    }
  }
}
