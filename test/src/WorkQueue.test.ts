import { assert, describe, expect, it } from "@effect/vitest"
import { Cause, Context, Duration, Effect, Exit, Fiber, Layer, Logger, Option, Scheduler, Scope } from "effect"
import { TestClock } from "effect/testing"
import { Deadline, WorkQueue } from "effect-resilience"
import { CurrentRegistry } from "../../src/internal/Registry.ts"

const stateOf = <A, E>(queue: WorkQueue.WorkQueue<A, E>, id: string) =>
  Effect.map(queue.status(id), (status) => Option.getOrUndefined(status)?._tag)

const quiet = Logger.layer([])

describe("WorkQueue", () => {
  it.effect("of 26 jobs at once, runs 5, queues 20 and refuses one", () =>
    Effect.gen(function* () {
      const queue = yield* WorkQueue.make({ name: "exports", workers: 5, maxQueue: 20 })
      const started: Array<number> = []
      const job = (n: number) => Effect.sync(() => started.push(n)).pipe(Effect.andThen(Effect.sleep(1000)))
      const numbers = Array.from({ length: 26 }, (_, n) => n)
      const results = yield* Effect.forEach(numbers, (n) => Effect.result(queue.submit(job(n))), { concurrency: 26 })
      expect(results.filter(({ _tag }) => _tag === "Failure")).toMatchObject([
        { failure: { _tag: "BulkheadFull", policy: "exports", reason: "QueueFull" } }
      ])
      yield* TestClock.adjust(999)
      expect(started).toHaveLength(5)
      expect(yield* queue.snapshot).toMatchObject({ running: 5, queued: 20, refused: 1 })
      for (let round = 0; round < 6; round++) yield* TestClock.adjust(1000)
      expect(started).toEqual(numbers.slice(0, 25))
      expect(yield* queue.snapshot).toMatchObject({ running: 0, queued: 0, succeeded: 25 })
    })
  )

  it.effect("can be polled from queued to its result, and logs a failure", () => {
    const logged: Array<unknown> = []
    return Effect.gen(function* () {
      const queue = yield* WorkQueue.make<number, string>({ name: "q", workers: 1 })
      const first = yield* queue.submit(Effect.as(Effect.sleep(1000), 42))
      const second = yield* queue.submit(Effect.fail("no"))
      const third = yield* queue.submit(Effect.die("bug"))
      expect([yield* stateOf(queue, first.id), yield* stateOf(queue, second.id)]).toEqual(["Running", "Queued"])
      yield* TestClock.adjust(1000)
      yield* Effect.exit(third.await)
      expect(yield* queue.status(first.id)).toEqual(Option.some({ _tag: "Succeeded", value: 42 }))
      const failed = Option.getOrThrow(yield* queue.status(second.id))
      assert(failed._tag === "Failed")
      expect(Cause.squash(failed.cause)).toBe("no")
      expect(yield* stateOf(queue, third.id)).toBe("Failed")
      expect(yield* stateOf(queue, "unknown")).toBeUndefined()
      expect(logged).toEqual([["q: a job failed"], ["q: a job failed"]])
    }).pipe(Effect.provide(Logger.layer([Logger.make(({ message }) => logged.push(message))])))
  })

  it.effect("keeps the submitter's services, and outlives its fiber, scope and deadline", () =>
    Effect.gen(function* () {
      const User = Context.Service<string>("User")
      const queue = yield* WorkQueue.make({ name: "q", workers: 1 })
      const job = Effect.gen(function* () {
        const resource = yield* Effect.acquireRelease(Effect.succeed({ open: true }), (resource) =>
          Effect.sync(() => Object.assign(resource, { open: false }))
        )
        yield* Effect.sleep(5000)
        return { user: yield* User, left: yield* Deadline.remaining, openWhileRunning: resource.open, resource }
      })
      const request = queue.submit(job).pipe(Deadline.within(100), Effect.scoped, Effect.provideService(User, "ada"))
      const accepted = yield* Fiber.join(yield* Effect.forkChild(request))
      yield* TestClock.adjust(5000)
      expect(yield* accepted.await).toEqual({
        user: "ada",
        left: Duration.infinity,
        openWhileRunning: true,
        resource: { open: false }
      })
    })
  )

  it.effect("gives a cancelled job's place or worker to the next", () =>
    Effect.gen(function* () {
      const queue = yield* WorkQueue.make({ name: "q", workers: 1, maxQueue: 1 })
      const running = yield* queue.submit(Effect.never)
      const queued = yield* queue.submit(Effect.die("must not run"))
      yield* queue.cancel(queued.id)
      const next = yield* queue.submit(Effect.succeed("ran"))
      yield* queue.cancel(running.id)
      expect(yield* next.await).toBe("ran")
      yield* queue.cancel(next.id)
      const states = yield* Effect.forEach([running, queued, next], ({ id }) => stateOf(queue, id))
      expect(states).toEqual(["Cancelled", "Cancelled", "Succeeded"])
    })
  )

  it.effect("when it closes, refuses new jobs and finishes the running and the queued", () =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      const queue = yield* Scope.provide(WorkQueue.make({ name: "q", workers: 1 }), scope)
      yield* Effect.replicateEffect(queue.submit(Effect.sleep(1000)), 2)
      const closing = yield* Effect.forkChild(Scope.close(scope, Exit.void))
      yield* TestClock.adjust(1000)
      expect(yield* Effect.flip(queue.submit(Effect.void))).toMatchObject({ reason: "Draining" })
      expect(closing.pollUnsafe()).toBeUndefined()
      yield* TestClock.adjust(1000)
      yield* Fiber.join(closing)
      expect(yield* queue.snapshot).toMatchObject({ succeeded: 2, cancelled: 0 })
    })
  )

  it.effect("cancels what is left at drainTimeout, and starts none of it", () =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      const queue = yield* Scope.provide(WorkQueue.make({ name: "q", workers: 1, drainTimeout: 5000 }), scope)
      let cleanedUp = false
      yield* queue.submit(Effect.onInterrupt(Effect.never, () => Effect.sync(() => (cleanedUp = true))))
      yield* queue.submit(Effect.die("must not run"))
      const closing = yield* Effect.forkChild(Scope.close(scope, Exit.void))
      yield* TestClock.adjust(5000)
      yield* Fiber.join(closing)
      expect(cleanedUp).toBe(true)
      expect(yield* queue.snapshot).toMatchObject({ running: 0, queued: 0, cancelled: 2, failed: 0 })
    }).pipe(Effect.provide(quiet))
  )

  it.effect("bounds its results in number and in age, and never forgets an unfinished job", () =>
    Effect.gen(function* () {
      const queue = yield* WorkQueue.make({ name: "q", workers: 2, maxResults: 2, keepResultsFor: "1 minute" })
      const slow = yield* queue.submit(Effect.sleep("2 minutes"))
      const quick = yield* Effect.replicateEffect(
        Effect.tap(queue.submit(Effect.void), (job) => job.await),
        3
      )
      const states = Effect.forEach([slow, ...quick], ({ id }) => stateOf(queue, id))
      expect(yield* states).toEqual(["Running", undefined, "Succeeded", "Succeeded"])
      yield* TestClock.adjust("1 minute")
      expect(yield* states).toEqual(["Running", undefined, undefined, undefined])
      yield* TestClock.adjust("1 minute")
    })
  )

  it.effect("works through a long queue of instant jobs", () =>
    Effect.gen(function* () {
      const queue = yield* WorkQueue.make({ name: "q", workers: 1, maxQueue: 20_000 })
      const blocker = yield* queue.submit(Effect.never)
      yield* Effect.replicateEffect(queue.submit(Effect.void), 20_000, { discard: true })
      yield* queue.cancel(blocker.id)
      yield* queue.drain
      expect((yield* queue.snapshot).succeeded).toBe(20_000)
    })
  )

  it.effect("loses no worker wherever its submitter is interrupted", () =>
    Effect.gen(function* () {
      const queue = yield* WorkQueue.make({ name: "q", workers: 1 })
      for (let ops = 3; ops <= 64; ops++) {
        const submitter = Effect.flatMap(queue.submit(Effect.void), (job) => job.await).pipe(
          Effect.provideService(Scheduler.MaxOpsBeforeYield, ops)
        )
        yield* Fiber.interrupt(yield* Effect.forkChild(submitter, { startImmediately: true }))
      }
      yield* queue.drain
      expect(yield* queue.snapshot).toMatchObject({ running: 0, queued: 0, cancelled: 0, failed: 0 })
    })
  )

  it.effect("as a service, shows its depth in the registry", () => {
    class Exports extends WorkQueue.Service<Exports, void, never>()("exports", { workers: 1, drainTimeout: 0 }) {}
    return Effect.gen(function* () {
      yield* Effect.replicateEffect(
        Exports.use((queue) => queue.submit(Effect.never)),
        3
      )
      const [member] = (yield* CurrentRegistry)?.members ?? []
      expect(member).toMatchObject({ kind: "WorkQueue", name: "exports" })
      expect(Reflect.get(member ?? {}, "read").call(member)).toMatchObject({ running: 1, queued: 2, capacity: 100 })
    }).pipe(Effect.provide(Layer.provideMerge(Exports.layer, quiet)))
  })

  it.effect("names every wrong option", () =>
    Effect.gen(function* () {
      const options = { name: "q", workers: 0, maxQueue: -1, drainTimeout: Number.NaN, worker: 2 }
      const { problems } = yield* Effect.flip(WorkQueue.make(options))
      expect(problems.map(({ option }) => option).sort()).toEqual(["drainTimeout", "maxQueue", "worker", "workers"])
      const undefinedOption = yield* WorkQueue.make({ name: "q", workers: 1, maxQueue: undefined })
      expect((yield* undefinedOption.snapshot).capacity).toBe(100)
    })
  )
})
