import { describe, expect, it } from "@effect/vitest"
import { Cause, Clock, Effect, Exit, Fiber, Queue, Random, Scope } from "effect"
import { Consumer, Deadline, Policy } from "effect-resilience"
import { runBatch, type World } from "../../../../bench/batch/world.ts"
import { VirtualTime } from "../../../../src/simulator/internal/VirtualTime.ts"

const test = (title: string, body: () => Generator<Effect.Effect<unknown, unknown, Scope.Scope>>) =>
  it.effect(title, () => new VirtualTime().run(Effect.gen(body).pipe(Effect.scoped, Random.withSeed(1)), Effect.void))

const crm = (options: Policy.Options = {}) =>
  Policy.make({ ...Policy.batch, name: "crm", ...options, idempotent: options.idempotent ?? true })

const now = Clock.currentTimeMillis
const slowDown = (seconds?: number) => ({ status: 429, headers: seconds ? { "retry-after": `${seconds}` } : {} })

/** A dependency that takes 10 ms, and fails with whatever `errorAt` gives. */
const dependency = (errorAt: (now: number, call: number) => unknown) => {
  const times: Array<number> = []
  const call = Effect.flatMap(now, (at) => {
    const error = errorAt(at, times.push(at))
    return Effect.delay(error ? Effect.fail(error) : Effect.void, 10)
  })
  return { times, call }
}
const refusingFirst = (seconds: number) => dependency((_, call) => call === 1 && slowDown(seconds))

const errorsOf = (count: number, call: Effect.Effect<unknown, unknown>) =>
  Effect.map(Effect.replicateEffect(Effect.exit(call), count, { concurrency: 50 }), (exits) =>
    exits.flatMap((exit) => (Exit.isFailure(exit) ? [Cause.squash(exit.cause)] : []))
  )

describe("the pace", () => {
  const second = { kind: "window", span: 1_000 } as const
  it.effect.each<World>([
    { ...second, says: "Retry-After", calls: 50_000 },
    { ...second, says: "nothing", changesTo: 40 },
    { ...second, says: "nothing", processes: 3, concurrency: 16 },
    { kind: "window", span: 60_000, says: "nothing" },
    { kind: "bucket", span: 100, says: "nothing", concurrency: 10_000 }
  ])("finishes within 1.15× the ideal time, with at most 5 refusals in 100: %j", (world) =>
    Effect.map(runBatch({ calls: 10_000, ...world }, 7), ({ succeeded, time, refusals }) => {
      expect(succeeded).toBe(world.calls ?? 10_000)
      expect(time).toBeLessThan(1.15)
      expect(refusals / succeeded).toBeLessThan(0.05)
    })
  )

  it.effect("provokes no refusal where headers tell of the quota", () =>
    Effect.map(runBatch({ kind: "window", span: 60_000, says: "OpenAI", perSecond: 10, calls: 3_000 }, 7), (figures) =>
      expect(figures).toMatchObject({ succeeded: 3_000, refusals: 0 })
    )
  )

  it.effect("does not fall to nothing under refusals that no pace avoids", () =>
    Effect.map(runBatch({ ...second, says: "Retry-After", strayRefusals: 0.05, calls: 10_000 }, 7), ({ time }) =>
      expect(time).toBeLessThan(2)
    )
  )

  test("is not held down by headers that only an error showed", function* () {
    const policy = yield* crm()
    const headers = { "x-ratelimit-remaining": "0", "x-ratelimit-reset-after": "0.2" }
    const { call } = dependency((_, n) => n === 1 && { status: 500, headers })
    yield* policy.protect(call)
    const start = yield* now
    expect(yield* errorsOf(500, policy.protect(call))).toEqual([])
    expect((yield* now) - start).toBe(100)
  })
})

describe("waiting", () => {
  test("a Retry-After pauses every call, and the most important goes first", function* () {
    const policy = yield* crm()
    const { call, times } = refusingFirst(3_600)
    const order: Array<string> = []
    const as = (priority: "low" | "high", delay: number) =>
      Effect.delay(
        policy.protectWith({ priority })(Effect.tap(call, () => Effect.sync(() => order.push(priority)))),
        delay
      )
    yield* Effect.all([as("low", 0), as("low", 20), as("high", 30)], { concurrency: 3 })
    expect([order, times[1]]).toEqual([["high", "low", "low"], 3_600_010])
  })

  test("being told to slow down spends no attempt or budget, and is not counted by the breaker", function* () {
    const policy = yield* crm({ retry: { maxAttempts: 2 }, budget: { ratio: 0, reserve: 1 } })
    yield* policy.protect(dependency((_, n) => (n <= 30 ? slowDown(1) : n === 31 && { status: 500 })).call)
    expect(yield* policy.snapshot).toMatchObject({
      retry: { retries: 1 },
      pacing: { slowDowns: 30, waiting: 0 },
      circuitBreaker: { failed: 0 }
    })
  })

  test("one tenant's or key's spent quota does not slow another", function* () {
    const policy = yield* crm()
    yield* Effect.forkChild(policy.protectWith({ tenant: "a" })(refusingFirst(60).call))
    yield* Effect.sleep(100)
    for (const other of [{ tenant: "b" }, { tenant: "a", key: "search" }, {}])
      yield* policy.protectWith(other)(Effect.void)
    expect(yield* now).toBe(100)
  })

  test("a deadline, an interruption and closing each end a wait", function* () {
    const scope = yield* Scope.make()
    const policy = yield* Scope.provide(crm(), scope)
    const { call, times } = refusingFirst(60)
    const first = yield* Effect.forkChild(policy.protect(call))
    yield* Effect.sleep(100)
    expect(yield* Effect.flip(Deadline.within(500)(policy.protect(call)))).toMatchObject({ _tag: "DeadlineExceeded" })
    yield* Effect.timeoutOption(policy.protect(call), 400)
    expect((yield* policy.snapshot).pacing?.waiting).toBe(1)
    yield* Scope.close(scope, Exit.void)
    expect([Exit.hasInterrupts(yield* Fiber.await(first)), yield* now, times]).toEqual([true, 1_000, [0]])
  })

  test("a write that is not idempotent is paced, and never repeated", function* () {
    const policy = yield* crm({ idempotent: false })
    const { call, times } = refusingFirst(5)
    expect(yield* Effect.flip(policy.protect(call))).toEqual(slowDown(5))
    yield* policy.protect(call)
    expect(times).toEqual([0, 5_010])
  })

  test("a full queue refuses", function* () {
    const policy = yield* crm({ pacing: { maxQueue: 1 } })
    yield* Effect.forkChild(policy.protect(refusingFirst(60).call))
    yield* Effect.sleep(100)
    expect(yield* Effect.flip(policy.protect(Effect.void))).toMatchObject({ _tag: "Throttled" })
  })

  test("a call that an attempt makes does not wait for that attempt", function* () {
    const policy = yield* crm()
    const nested = policy.protect(Effect.delay(policy.protect(Effect.void), 10))
    yield* Effect.replicateEffect(nested, 100, { concurrency: "unbounded" })
    expect(yield* now).toBe(10)
  })

  test("a consumer keeps its messages through a pause", function* () {
    const inbox = yield* Queue.unbounded<number, Cause.Done>()
    yield* Effect.andThen(Queue.offerAll(inbox, [1, 2, 3]), Queue.end(inbox))
    const { call, times } = refusingFirst(60)
    yield* Consumer.run(yield* crm(), { take: Queue.take(inbox), handle: () => call, giveBack: Effect.die })
    expect(times.map((at) => Math.floor(at / 60_000))).toEqual([0, 1, 1, 1])
  })
})

describe("ending", () => {
  test("outlasts an outage of 20 s", function* () {
    const { call } = dependency((at) => at > 100 && at < 20_000 && { status: 503 })
    expect(yield* errorsOf(2_000, (yield* crm()).protect(call))).toEqual([])
  })

  for (const [what, error, then, within, most] of [
    ["is down", { status: 503 }, "CircuitOpen", 90_000, 700],
    ["is exhausted", { status: 429, error: { code: "insufficient_quota" } }, "CircuitOpen", 1_000, 100],
    ["refuses everything", slowDown(), "Throttled", 330_000, 500],
    ["asks for a day", slowDown(86_400), "Throttled", 1_000, 100]
  ] as const) {
    test(`a dependency that ${what} ends the batch with its own error, and then with ${then}`, function* () {
      const { call, times } = dependency(() => error)
      const errors = yield* errorsOf(2_000, (yield* crm()).protect(call))
      expect(errors).toHaveLength(2_000)
      expect(errors).toContainEqual(error)
      expect(errors).toContainEqual(expect.objectContaining({ _tag: then }))
      expect(yield* now).toBeLessThan(within)
      expect(times.length).toBeLessThan(most)
    })
  }

  test("goes on once a dependency that it gave up on is back", function* () {
    const policy = yield* crm({ pacing: { giveUpAfter: 10_000 } })
    const { call } = dependency((at) => at < 100_000 && slowDown())
    yield* Effect.flip(policy.protect(call))
    yield* Effect.sleep(100_000)
    yield* policy.protect(call)
    expect(yield* errorsOf(100, policy.protect(call))).toEqual([])
  })

  test("gives up on one call that is always refused while the others succeed", function* () {
    const policy = yield* crm()
    const tooLarge = dependency(() => slowDown())
    const [error, others] = yield* Effect.all(
      [Effect.flip(policy.protect(tooLarge.call)), errorsOf(2_000, policy.protect(Effect.sleep(10)))],
      { concurrency: 2 }
    )
    expect([error, others]).toEqual([slowDown(), []])
    expect(tooLarge.times.length).toBeLessThan(100)
  })
})

describe("a second batch, an hour later", () => {
  const troubles = {
    "an outage that ended the first": () => ({ status: 500 }),
    "429s that ended the first": () => slowDown(),
    "a quota that slowed the first": (at: number) => at % 1_000 > 20 && slowDown()
  }
  for (const [trouble, errorAt] of Object.entries(troubles)) {
    test(`runs at full speed after ${trouble}`, function* () {
      const policy = yield* crm()
      yield* errorsOf(200, policy.protect(dependency(errorAt).call))
      yield* Effect.sleep("1 hour")
      const start = yield* now
      expect(yield* errorsOf(1_000, policy.protect(dependency(() => undefined).call))).toEqual([])
      expect((yield* now) - start).toBeLessThan(250)
    })
  }
})

test("an occasional call does not keep an old pace in force", function* () {
  const policy = yield* crm()
  yield* errorsOf(200, policy.protect(dependency((at) => at % 1_000 > 20 && slowDown()).call))
  const { call } = dependency(() => undefined)
  expect((yield* policy.snapshot).pacing?.rate).toBeDefined()
  yield* Effect.replicateEffect(Effect.delay(policy.protect(call), 20_000), 3)
  expect((yield* policy.snapshot).pacing?.rate).toBeUndefined()
})

test("a wide batch outlasts a short outage", function* () {
  const policy = yield* crm()
  const { call } = dependency((at) => at < 5_000 && { status: 500 })
  const exits = yield* Effect.replicateEffect(Effect.exit(policy.protect(call)), 2_000, { concurrency: 500 })
  expect(exits.filter(Exit.isFailure)).toEqual([])
})
