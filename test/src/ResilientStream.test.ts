import { describe, expect, expectTypeOf, it } from "@effect/vitest"
import { Cause, Clock, Duration, Effect, Exit, Fiber, Queue, Scheduler, Stream } from "effect"
import { TestClock } from "effect/testing"
import { type DeadlineExceeded, Policy, ResilientStream, type TimedOut } from "effect-resilience"
import * as H from "../support/harness.ts"

const retrying = { name: "feed", idempotent: true, retry: { backoff: { initial: 0 } } } as const
const one = { name: "feed", bulkhead: { maxConcurrent: 1 } } as const

const delayed = <A>(millis: number, value: A) => Stream.fromEffect(Effect.as(Effect.sleep(millis), value))
const thenFail = <A>(...values: Array<A>) => Stream.concat(Stream.fromIterable(values), Stream.fail("broke"))
const inFlight = (policy: Policy.Policy<unknown>) => Effect.map(policy.snapshot, ({ bulkhead }) => bulkhead?.inFlight)

/** Runs the stream for a virtual hour: what it gave, how it ended, and when. */
const observe = Effect.fnUntraced(function* <A, E, R>(stream: Stream.Stream<A, E, R>, each = Effect.void) {
  const seen: Array<A> = []
  const run = Stream.runForEach(stream, (value) => Effect.andThen(Effect.succeed(seen.push(value)), each))
  const fiber = yield* Effect.forkChild(Effect.zip(Effect.exit(run), Clock.currentTimeMillis))
  yield* TestClock.adjust("1 hour")
  const [exit, at] = yield* Fiber.join(fiber)
  return { seen, at, error: Exit.isFailure(exit) ? Cause.squash(exit.cause) : undefined }
})

/** Each run is the next of `runs`, and the last repeats. */
const scripted = <A, E>(...runs: Array<Stream.Stream<A, E>>) => {
  const state = {
    runs: 0,
    stream: Stream.suspend((): Stream.Stream<A, E> => runs[Math.min(++state.runs, runs.length) - 1] as never)
  }
  return state
}

describe("retries", () => {
  it.effect("a failure before the first element is retried, and one after it is not", () =>
    Effect.gen(function* () {
      const source = scripted(thenFail(), thenFail("a", "b"))
      const result = yield* observe(ResilientStream.protect(source.stream, yield* Policy.make(retrying)))
      expect([result.seen, result.error, source.runs]).toEqual([["a", "b"], "broke", 2])
    })
  )

  it.effect("an empty stream is a success", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ ...retrying, ...one })
      expect(yield* observe(ResilientStream.protect(Stream.empty, policy))).toEqual({
        seen: [],
        at: 0,
        error: undefined
      })
      expect(yield* inFlight(policy)).toBe(0)
    })
  )

  it.effect("resuming goes on from the last element, and elements do not reset the attempts or the backoff", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ ...retrying, ...one, retry: { backoff: { initial: 100, jitter: "none" } } })
      const stream = thenFail(1, 2).pipe(ResilientStream.protect(policy, { resume: (last) => thenFail(last + 1) }))
      expect(yield* observe(stream)).toEqual({ seen: [1, 2, 3, 4], error: "broke", at: 300 })
      expect(yield* inFlight(policy)).toBe(0)
    })
  )

  it.effect("attempts before the first element count towards the same total", () =>
    Effect.gen(function* () {
      const source = scripted(thenFail(), thenFail(1))
      const policy = yield* Policy.make(retrying)
      const result = yield* observe(ResilientStream.protect(source.stream, policy, { resume: () => source.stream }))
      expect([result.seen, source.runs]).toEqual([[1, 1], 3])
    })
  )

  it.effect("an outer policy does not retry a stream whose resumptions are spent", () =>
    Effect.gen(function* () {
      const [inner, outer] = [yield* Policy.make(retrying), yield* Policy.make(retrying)]
      const source = scripted(thenFail(1))
      const stream = ResilientStream.protect(source.stream, inner, { resume: () => source.stream })
      yield* Effect.flip(outer.protect(Stream.runDrain(stream)))
      expect(source.runs).toBe(3)
    })
  )

  it.effect("a run that lasts for resetAfter starts the count again", () =>
    Effect.gen(function* () {
      const run = (n: number) => Stream.concat(delayed(n < 6 ? 5000 : 1, n), thenFail<number>())
      const options = { resume: (last: number) => run(last + 1), resetAfter: 5000 }
      const { seen } = yield* observe(ResilientStream.protect(run(1), yield* Policy.make(retrying), options))
      expect(seen).toEqual([1, 2, 3, 4, 5, 6, 7])
    })
  )

  H.simulated("long runs that all break at once are all resumed, whatever the budget and the breaker", function* () {
    const policy = yield* Policy.make({ ...retrying, timeout: false, circuitBreaker: {} })
    const long = Stream.concat(Stream.concat(Stream.succeed(1), delayed(120_000, 2)), thenFail<number>())
    const stream = ResilientStream.protect(long, policy, { resume: () => Stream.succeed(3) })
    expect(H.tally(yield* H.burstOf(100, Stream.runCollect(stream)))).toEqual({ "1,2,3": 100 })
  })

  it.effect.each([
    ["the error is expected", { ...retrying, expected: () => true }],
    ["the policy is not idempotent", { ...retrying, idempotent: false }],
    ["the policy has no retry", { name: "feed" }],
    ["the failure opened the breaker", { ...retrying, circuitBreaker: { window: { consecutive: 1 } } }],
    ["the rate limit refuses", { ...retrying, rateLimit: { limit: 1, per: "1 day" } }]
  ] as const)("it ends with its own error, and is not resumed, when %s", ([, options]) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make(options as typeof retrying)
      const stream = ResilientStream.protect(thenFail(1), policy, { resume: () => Stream.make(2) })
      expect(yield* observe(stream)).toMatchObject({ seen: [1], error: "broke" })
    })
  )

  it.effect("it can be interrupted while it waits to resume, and holds no permit then", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ ...retrying, ...one, retry: { backoff: { initial: 1000, jitter: "none" } } })
      const source = scripted(thenFail(1))
      const stream = ResilientStream.protect(source.stream, policy, { resume: () => source.stream })
      const fiber = yield* Effect.forkChild(Stream.runDrain(stream))
      yield* TestClock.adjust(500)
      expect(yield* inFlight(policy)).toBe(0)
      yield* Fiber.interrupt(fiber)
      yield* TestClock.adjust("1 minute")
      expect(source.runs).toBe(1)
    })
  )
})

describe("time", () => {
  it.effect("the timeout bounds the wait for the first element, and each gap, but not the whole", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ ...retrying, timeout: 1000 })
      const steady = Stream.flatMap(Stream.make(1, 2, 3), (n) => delayed(999, n))
      const source = scripted(Stream.never, Stream.concat(steady, Stream.never))
      const result = yield* observe(ResilientStream.protect(source.stream, policy))
      expect(result).toMatchObject({ seen: [1, 2, 3], error: { _tag: "TimedOut" }, at: 1000 + 3 * 999 + 1000 })
      expect((yield* policy.snapshot).attempts.timedOut).toBe(2)
    })
  )

  it.effect("gaps may have a timeout of their own, and a silent stream is resumed", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ ...retrying, timeout: 1000 })
      const silent = Stream.concat(Stream.succeed<number>(1), Stream.never)
      const stream = ResilientStream.protect(silent, policy, { idleTimeout: 60_000, resume: () => Stream.make(2) })
      expect(yield* observe(stream)).toEqual({ seen: [1, 2], error: undefined, at: 60_000 })
    })
  )

  it.effect("a slow consumer is not a gap, and nothing is pulled ahead of it", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "feed", timeout: 1000 })
      const times = Stream.take(Stream.fromEffectRepeat(Effect.delay(Clock.currentTimeMillis, 1)), 3)
      const result = yield* observe(ResilientStream.protect(times, policy), Effect.sleep(5000))
      expect(result).toMatchObject({ seen: [1, 5002, 10_003], error: undefined })
    })
  )

  it.effect("the deadline bounds the whole stream, resumptions included, and is not held against the dependency", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ ...retrying, deadline: 2500, circuitBreaker: {} })
      const ticks = Stream.forever(delayed(400, "tick"))
      const breaking = Stream.concat(delayed(1000, "first"), thenFail<string>())
      const result = yield* observe(ResilientStream.protect(breaking, policy, { resume: () => ticks }))
      expect(result).toMatchObject({ error: { _tag: "DeadlineExceeded" }, at: 2500 })
      expect(result.seen).toEqual(["first", "tick", "tick", "tick"])
      expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ failed: 1 })
    })
  )

  it.effect("what a stream forks lives as long as it does", () =>
    Effect.gen(function* () {
      const forking = Effect.gen(function* () {
        const queue = yield* Queue.bounded<number>(1)
        yield* Effect.forkChild(Effect.forever(Effect.delay(Queue.offer(queue, 1), 100)))
        return Stream.take(Stream.fromQueue(queue), 3)
      })
      const stream = ResilientStream.protect(Stream.unwrap(forking), yield* Policy.make({ name: "feed" }))
      expect(yield* observe(stream)).toEqual({ seen: [1, 1, 1], error: undefined, at: 300 })
    })
  )
})

describe("what a stream holds", () => {
  it.effect("its permit lasts until it ends", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make(one)
      const run = Stream.runDrain(ResilientStream.protect(Stream.concat(Stream.make(1), delayed(5000, 2)), policy))
      const first = yield* Effect.forkChild(run)
      yield* TestClock.adjust(1000)
      expect(yield* Effect.flip(run)).toMatchObject({ _tag: "BulkheadFull" })
      yield* TestClock.adjust(4000)
      yield* Fiber.join(first)
      expect(yield* inFlight(policy)).toBe(0)
    })
  )

  it.effect("a probe settles at the first element, and stopping early ends the source and returns the permit", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({
        ...one,
        circuitBreaker: { window: { consecutive: 1 }, openFor: 1000, probes: 1 }
      })
      yield* Effect.flip(policy.protect(Effect.fail("down")))
      yield* TestClock.adjust(1000)
      let ended = 0
      const endless = Stream.ensuring(
        Stream.forever(Stream.make(1)),
        Effect.sync(() => ended++)
      )
      const states = ResilientStream.protect(endless, policy).pipe(
        Stream.mapEffect(() => policy.circuitBreaker.state),
        Stream.take(5)
      )
      expect(yield* Stream.runCollect(states)).toEqual(Array(5).fill("Closed"))
      expect([ended, yield* inFlight(policy)]).toEqual([1, 0])
      expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ successful: 1, failed: 1 })
    })
  )

  it.effect("a hedge that wins goes on alone", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "feed", idempotent: true, hedge: { after: 50 }, bulkhead: {} })
      const source = scripted(delayed(500, "slow"), Stream.concat(delayed(10, "a"), delayed(1000, "b")))
      const result = yield* observe(ResilientStream.protect(source.stream, policy))
      expect([result, yield* inFlight(policy)]).toEqual([{ seen: ["a", "b"], error: undefined, at: 1060 }, 0])
    })
  )

  it.effect("streams that keep breaking after their first element open the breaker", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "feed", circuitBreaker: { window: { consecutive: 3 } } })
      yield* Effect.replicateEffect(Effect.flip(Stream.runDrain(ResilientStream.protect(thenFail(1), policy))), 3)
      expect(yield* policy.circuitBreaker.state).toBe("Open")
    })
  )

  it.effect("nothing is left wherever its consumer is interrupted", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ ...retrying, ...one, budget: false })
      let open = 0
      const counted = <E>(stream: Stream.Stream<number, E>) =>
        Stream.unwrap(
          Effect.as(
            Effect.acquireRelease(
              Effect.sync(() => open++),
              () => Effect.sync(() => open--)
            ),
            stream
          )
        )
      const resume = () => counted(Stream.concat(Stream.make(2), Stream.never))
      const run = Stream.runDrain(ResilientStream.protect(counted(thenFail(1)), policy, { resume }))
      for (let ops = 3; ops <= 64; ops++) {
        for (let turns = 0; turns < 300 / ops; turns++) {
          const fiber = yield* Effect.forkChild(Effect.provideService(run, Scheduler.MaxOpsBeforeYield, ops))
          yield* Effect.replicateEffect(Effect.yieldNow, turns)
          yield* Fiber.interrupt(fiber)
          expect([open, yield* inFlight(policy)], `${ops} ops, ${turns} turns`).toEqual([0, 0])
        }
      }
    })
  )
})

it.effect("takes a service's class, adds the policy's errors, and names a bad option", () => {
  class Feed extends Policy.Service<Feed>()("feed", {}) {}
  return Effect.gen(function* () {
    const stream = Stream.make(1).pipe(ResilientStream.protect(Feed))
    expectTypeOf(stream).toEqualTypeOf<Stream.Stream<1, TimedOut | DeadlineExceeded, Feed>>()
    expect(yield* Stream.runCollect(stream)).toEqual([1])
    const { error } = yield* observe(ResilientStream.protect(Stream.make(1), Feed, { idleTimeout: Number.NaN }))
    expect(String(error)).toContain("idleTimeout is NaN")
  }).pipe(Effect.provide(Feed.layer))
})

it.effect("a stream that breaks after its attempt's fiber has ended opens the breaker on the caller's clock", () =>
  Effect.gen(function* () {
    const circuitBreaker = { window: { consecutive: 1 }, openFor: "2 hours" } as const
    const policy = yield* Policy.make({ name: "feed", idempotent: true, hedge: { after: 500 }, circuitBreaker })
    const breaks = Stream.concat(Stream.make(1), Stream.fromEffect(Effect.delay(Effect.fail("broke"), "1 second")))
    yield* observe(ResilientStream.protect(breaks, policy))
    const { retryAfter } = yield* Effect.flip(policy.protect(Effect.void))
    expect(Duration.toMillis(retryAfter)).toBe(3_601_000)
  })
)

describe("a probe that fails after its first element", () => {
  const openFor = { initial: 1000, factor: 2, max: 60_000, jitter: "none" } as const

  /** Opens a breaker, and then sends three probes that break after so many milliseconds each. */
  const refusalAfter = Effect.fnUntraced(function* (lives: ReadonlyArray<number>, concurrency: number) {
    const policy = yield* Policy.make({ name: "feed", timeout: false, circuitBreaker: { minimumCalls: 3, openFor } })
    yield* Effect.replicateEffect(Effect.flip(policy.protect(Effect.fail("down"))), 3)
    yield* TestClock.adjust(1000)
    const probe = (life: number) =>
      Effect.exit(
        Stream.runDrain(
          ResilientStream.protect(Stream.concat(Stream.make(1), Stream.concat(delayed(life, 2), thenFail())), policy)
        )
      )
    yield* Effect.forkChild(Effect.forEach(lives, probe, { concurrency }))
    yield* TestClock.adjust(Math.min(...lives) * (concurrency === 1 ? 2 : 1))
    return yield* Effect.match(policy.protect(Effect.void), {
      onSuccess: () => undefined,
      onFailure: (error) => error._tag === "CircuitOpen" && error.retryAfter && Duration.toMillis(error.retryAfter)
    })
  })

  it.effect.each([
    ["keeps the breaker from closing", [100, 100, 100], 1, 2000],
    ["reopens the breaker that it closed, for the next wait", [100, 100, 100], 3, 2000],
    ["is outvoted by probes that hold", [100, 9000, 9000], 3, undefined],
    ["is no longer a probe after probeTimeout", [31_000, 31_000, 31_000], 3, undefined]
  ] as const)("%s", ([, lives, concurrency, wait]) =>
    Effect.map(refusalAfter(lives, concurrency), (refusal) => expect(refusal).toBe(wait))
  )
})
