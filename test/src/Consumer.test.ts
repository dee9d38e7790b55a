import { describe, expect, it } from "@effect/vitest"
import { Cause, Clock, Effect, Exit, Fiber, Queue, Scheduler, Scope } from "effect"
import { TestClock } from "effect/testing"
import { Consumer, Deadline, Policy } from "effect-resilience"

const breaker = { window: { consecutive: 3 }, openFor: 10_000, probes: 1 } as const

/** A queue of `count` messages, and a record of what a consumer does with them. */
const broker = Effect.fnUntraced(function* (count: number) {
  const queue = yield* Queue.unbounded<number, Cause.Done>()
  const all = Array.from({ length: count }, (_, n) => n)
  yield* Queue.offerAll(queue, all)
  const acknowledged: Array<number> = []
  const givenBack: Array<[number, unknown]> = []
  const ends = {
    take: Queue.take(queue),
    acknowledge: (n: number) => Effect.sync(() => acknowledged.push(n)),
    giveBack: (n: number, cause: Cause.Cause<unknown>) =>
      Effect.sync(() => givenBack.push([n, Cause.hasInterruptsOnly(cause) ? "interrupted" : Cause.squash(cause)]))
  }
  return { queue, all, acknowledged, givenBack, ends }
})

describe("Consumer", () => {
  it.effect.each([1, 4])("takes nothing while the breaker is open, and loses nothing (concurrency %i)", (concurrency) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "mail", circuitBreaker: breaker })
      const { queue, all, acknowledged, ends } = yield* broker(50)
      const takenAt: Array<number> = []
      const downUntil25Seconds = Effect.flatMap(Effect.delay(Clock.currentTimeMillis, 10), (now) =>
        now < 25_000 ? Effect.fail("down") : Effect.void
      )
      yield* Effect.forkChild(
        Consumer.run(policy, {
          ...ends,
          take: Effect.tap(ends.take, () => Effect.map(Clock.currentTimeMillis, (now) => takenAt.push(now))),
          handle: () => downUntil25Seconds,
          giveBack: (n) => Queue.offer(queue, n),
          concurrency
        })
      )
      yield* TestClock.adjust(29_000)
      expect(takenAt.filter((at) => at % 10_000 > 100)).toEqual([])
      expect(takenAt.length).toBeLessThanOrEqual(3 + 3 * concurrency)
      yield* TestClock.adjust(5000)
      expect(acknowledged.toSorted((a, b) => a - b)).toEqual(all)
    })
  )

  it.effect("gives back a message whose handler returns a response that is a failure", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "mail" })
      const { queue, acknowledged, givenBack, ends } = yield* broker(2)
      yield* Queue.end(queue)
      yield* Consumer.run(policy, {
        ...ends,
        handle: (n) => Effect.succeed(new Response("", { status: n ? 503 : 200 }))
      })
      expect(acknowledged).toEqual([0])
      expect(givenBack).toEqual([[1, expect.objectContaining({ message: expect.stringContaining("status 503") })]])
    })
  )

  it.effect("keeps a message that the policy refuses, in order, and does not give it back", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({
        name: "mail",
        rateLimit: { limit: 1, per: 1000 },
        bulkhead: { maxConcurrent: 1 }
      })
      const { queue, all, acknowledged, givenBack, ends } = yield* broker(4)
      yield* Queue.end(queue)
      yield* Effect.forkChild(policy.protect(Effect.sleep(1500)), { startImmediately: true })
      const consumer = yield* Effect.forkChild(Consumer.run(policy, { ...ends, handle: () => Effect.void }))
      yield* TestClock.adjust(4500)
      yield* Fiber.join(consumer)
      expect([acknowledged, givenBack]).toEqual([all, []])
    })
  )

  it.effect("keeps a message that arrives after the breaker has opened", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "mail", circuitBreaker: {} })
      const { queue, acknowledged, givenBack, ends } = yield* broker(0)
      yield* Effect.forkChild(Consumer.run(policy, { ...ends, key: "eu", handle: () => Effect.void }))
      yield* TestClock.adjust(1)
      yield* policy.circuitBreaker.forKey("eu").forceOpen
      yield* Queue.offerAll(queue, [1, 2])
      yield* TestClock.adjust("1 hour")
      expect([acknowledged, yield* Queue.size(queue)]).toEqual([[], 1])
      yield* policy.circuitBreaker.reset
      yield* TestClock.adjust(1)
      expect([acknowledged, givenBack]).toEqual([[1, 2], []])
    })
  )

  it.effect("gives back a message whose handler failed, died, threw or met a refusal of its own, and goes on", () =>
    Effect.gen(function* () {
      const inner = yield* Policy.make({ name: "inner", circuitBreaker: { initialState: "ForcedOpen" } })
      const { queue, acknowledged, givenBack, ends } = yield* broker(5)
      yield* Queue.end(queue)
      const handle = (n: number): Effect.Effect<unknown, unknown> => {
        if (n === 2) throw "thrown"
        return [Effect.fail("failed"), Effect.die("died"), undefined, inner.protect(Effect.void)][n] ?? Effect.void
      }
      yield* Consumer.run(yield* Policy.make({ name: "mail" }), { ...ends, handle })
      expect(givenBack).toMatchObject([
        [0, "failed"],
        [1, "died"],
        [2, "thrown"],
        [3, { _tag: "CircuitOpen" }]
      ])
      expect(acknowledged).toEqual([4])
    })
  )

  it.effect("goes on when a handler ends by interrupting itself", () =>
    Effect.gen(function* () {
      const { queue, acknowledged, givenBack, ends } = yield* broker(3)
      yield* Queue.end(queue)
      const handle = (n: number) => (n === 0 ? Effect.interrupt : Effect.void)
      yield* Consumer.run(yield* Policy.make({ name: "mail" }), { ...ends, handle })
      expect([acknowledged, givenBack]).toEqual([[1, 2], [[0, "interrupted"]]])
    })
  )

  it.effect("is not held to the deadline of the request that started it", () =>
    Effect.gen(function* () {
      const { queue, acknowledged, ends } = yield* broker(0)
      const consumer = Consumer.run(yield* Policy.make({ name: "mail" }), { ...ends, handle: () => Effect.void })
      yield* Deadline.within(Effect.forkScoped(consumer), 100)
      yield* TestClock.adjust(200)
      yield* Queue.offer(queue, 1)
      yield* TestClock.adjust(1)
      expect(acknowledged).toEqual([1])
    })
  )

  it.effect("when interrupted, lets handlers run for drainTimeout, then gives back what is left", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "mail", bulkhead: { maxConcurrent: 2 } })
      const { queue, acknowledged, givenBack, ends } = yield* broker(9)
      const handle = (n: number) => Effect.sleep(n === 0 ? 1000 : 9000)
      const consumer = yield* Effect.forkChild(
        Consumer.run(policy, { ...ends, handle, concurrency: 3, drainTimeout: 2000 })
      )
      yield* TestClock.adjust(1)
      yield* Effect.forkChild(Fiber.interrupt(consumer))
      yield* TestClock.adjust(1999)
      expect([acknowledged, givenBack]).toEqual([[0], [[2, "interrupted"]]])
      yield* TestClock.adjust(1)
      yield* Fiber.await(consumer)
      expect([givenBack.at(-1), yield* Queue.size(queue)]).toEqual([[1, "interrupted"], 6])
    })
  )

  it.effect("stops when its policy has closed, or when taking fails", () =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      const policy = yield* Scope.provide(Policy.make({ name: "mail" }), scope)
      const { queue, givenBack, ends } = yield* broker(5)
      const options = { ...ends, handle: () => Effect.void }
      expect(yield* Effect.flip(Consumer.run(policy, { ...options, take: Effect.fail("lost") }))).toBe("lost")
      yield* Scope.close(scope, Exit.void)
      yield* Fiber.await(yield* Effect.forkChild(Consumer.run(policy, options)))
      expect([givenBack, yield* Queue.size(queue)]).toEqual([[], 5])
    })
  )

  it.effect.each([0, 2])("is interrupted in `take` when its policy closes, with %i messages in hand", (count) =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      const policy = yield* Scope.provide(Policy.make({ name: "mail" }), scope)
      const { all, acknowledged, givenBack, ends } = yield* broker(count)
      const handle = (n: number) => (n === 0 ? Effect.sleep(500) : Effect.never)
      const consumer = yield* Effect.forkChild(
        Consumer.run(policy, { ...ends, handle, concurrency: 3, drainTimeout: 1000 })
      )
      yield* TestClock.adjust(100)
      yield* Scope.close(scope, Exit.void)
      yield* TestClock.adjust(2000)
      expect(Exit.hasInterrupts(yield* Fiber.await(consumer))).toBe(true)
      expect([acknowledged, givenBack]).toEqual([all.slice(0, 1), all.slice(1).map((n) => [n, "interrupted"])])
    })
  )

  it.effect("loses no message that arrives as its policy closes", () =>
    Effect.gen(function* () {
      for (let ops = 3; ops <= 32; ops++) {
        for (let turns = 0; turns < 12; turns++) {
          const scope = yield* Scope.make()
          const policy = yield* Scope.provide(Policy.make({ name: "mail" }), scope)
          const { queue, acknowledged, givenBack, ends } = yield* broker(0)
          const run = Consumer.run(policy, { ...ends, handle: () => Effect.void })
          const fiber = yield* Effect.forkChild(Effect.provideService(run, Scheduler.MaxOpsBeforeYield, ops))
          yield* Effect.replicateEffect(Effect.yieldNow, 30)
          const steps = [Queue.offer(queue, 7), Scope.close(scope, Exit.void)]
          for (const step of turns % 2 === 0 ? steps : steps.toReversed()) {
            yield* Effect.andThen(step, Effect.replicateEffect(Effect.yieldNow, turns >> 1))
          }
          yield* Fiber.await(fiber)
          const accounted = [...acknowledged, ...givenBack.map(([n]) => n), ...(yield* Queue.clear(queue))]
          expect(accounted, `${ops} ops, ${turns} turns`).toEqual([7])
        }
      }
    })
  )

  it.effect("accounts for each message once, wherever it is interrupted", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "mail", circuitBreaker: {}, bulkhead: {} })
      for (let ops = 3; ops <= 64; ops++) {
        for (let turns = 0; turns < 200 / ops; turns++) {
          const { queue, acknowledged, givenBack, ends } = yield* broker(3)
          const handled: Array<number> = []
          const run = Consumer.run(policy, { ...ends, handle: (n) => Effect.sync(() => handled.push(n)) })
          const fiber = yield* Effect.forkChild(Effect.provideService(run, Scheduler.MaxOpsBeforeYield, ops))
          yield* Effect.replicateEffect(Effect.yieldNow, turns)
          yield* Fiber.interrupt(fiber)
          const accounted = [...acknowledged, ...givenBack.map(([n]) => n), ...(yield* Queue.clear(queue))]
          expect([accounted, handled], `${ops} ops, ${turns} turns`).toEqual([[0, 1, 2], acknowledged])
        }
      }
    })
  )

  it.effect("names every wrong option", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "mail" })
      const options = { take: Effect.never, handle: () => Effect.void, concurrency: 0 }
      const error = yield* Effect.flip(
        Consumer.run(policy, options as typeof options & { giveBack: () => Effect.Effect<void> })
      )
      expect(String(error)).toMatch(/giveBack is missing.*concurrency is 0/s)
    })
  )
})
