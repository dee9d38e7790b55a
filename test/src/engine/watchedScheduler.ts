import { Effect, type Fiber, Scheduler } from "effect"

/** Makes effects yield every `maxOps` steps, and sees each yield and each fiber, those that policies fork included. */
export const watchedScheduler = Effect.fnUntraced(function* (maxOps: number, onYield = (_count: number) => {}) {
  const base = yield* Scheduler.Scheduler
  const fibers = new Set<Fiber.Fiber<unknown, unknown>>()
  let steps = 0
  let yields = 0
  const scheduler: Scheduler.Scheduler = {
    executionMode: base.executionMode,
    makeDispatcher: () => base.makeDispatcher(),
    shouldYield: (fiber) => {
      fibers.add(fiber)
      steps++
      if (!base.shouldYield(fiber)) return false
      const count = ++yields
      // Queued ahead of the fiber's own resumption, so it finds the fiber paused at this yield.
      fiber.currentDispatcher.scheduleTask(() => onYield(count), 0)
      return true
    }
  }
  return {
    watch: <A, E, R>(effect: Effect.Effect<A, E, R>) =>
      effect.pipe(
        Effect.provideService(Scheduler.MaxOpsBeforeYield, maxOps),
        Effect.provideService(Scheduler.Scheduler, scheduler)
      ),
    yields: () => yields,
    liveFibers: () => [...fibers].filter((fiber) => fiber.pollUnsafe() === undefined).length,
    /** Waits until the watched fibers have nothing left to do at this instant. */
    idle: Effect.gen(function* () {
      for (let quiet = 0; quiet < 3; ) {
        const before = steps
        yield* Effect.yieldNow
        quiet = steps === before ? quiet + 1 : 0
      }
    })
  }
})
