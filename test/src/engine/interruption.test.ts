// Interrupts a call at every point at which it can yield, and checks that what it held comes back exactly once.
import { describe, expect } from "@effect/vitest"
import { Effect, Exit, Fiber, type Scope } from "effect"
import { TestClock } from "effect/testing"
import { Bulkhead, CircuitBreaker, Deadline, Policy, RateLimiter, Timeout } from "effect-resilience"
import { Pattern } from "effect-resilience/extend"
import * as H from "../../support/harness.ts"
import { watchedScheduler } from "./watchedScheduler.ts"

const { boom, delayed, ok, test } = H

type Work = Effect.Effect<unknown, unknown>

interface Subject {
  readonly protect: (work: Work) => Work
  /** Runs once the call has ended, and is told how many attempts it started. */
  readonly check: (attempts: number) => Effect.Effect<void, unknown>
}

const sweep = (name: string, make: Effect.Effect<Subject, unknown, Scope.Scope>, ...answers: Array<Work>) =>
  test(name, function* () {
    const results = new Set<unknown>()
    for (let maxOps = 3; maxOps <= 64; maxOps++) {
      for (let at = 1, reached = true; reached; at++) {
        yield* Effect.gen(function* () {
          const subject = yield* make
          const peer = H.dependency(...answers)
          const watched = yield* watchedScheduler(maxOps, (count) => count === at && call.fiber.interruptUnsafe())
          let attempts = 0
          const work = Effect.suspend(() => {
            attempts++
            return peer.call
          })
          const call = yield* H.launch(watched.watch(subject.protect(work)))
          for (const _ of H.range(4)) yield* Effect.andThen(watched.idle, TestClock.adjust(100))
          yield* Effect.andThen(Fiber.await(call.fiber), watched.idle)
          results.add(call.result)
          reached = watched.yields() >= at
          expect([peer.inFlight, watched.liveFibers()], `${maxOps} ops, yield ${at}`).toEqual([0, 0])
          yield* subject.check(attempts)
        }).pipe(Effect.scoped)
      }
    }
    expect(results).toEqual(new Set(["interrupted", "ok"]))
  })

/** Exactly one more call gets in. */
const hasOneSlot = Effect.fnUntraced(function* (protect: Subject["protect"]) {
  const peer = H.dependency(Effect.never)
  const calls = yield* H.startMany(2, protect(peer.call))
  expect(peer.starts).toHaveLength(1)
  yield* Fiber.interruptAll(calls.map(({ fiber }) => fiber))
})

const probing = { window: { consecutive: 1 }, openFor: 1, probes: 1 } as const

describe("an interruption at any yield", () => {
  for (const queued of [false, true]) {
    const bulkhead = Effect.gen(function* () {
      const { protect, snapshot } = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: 9_000 })
      if (queued) yield* H.launch(protect(Effect.sleep(100)))
      const check = Effect.fnUntraced(function* () {
        expect(yield* snapshot).toMatchObject({ inFlight: 0, queued: 0 })
        yield* hasOneSlot(protect)
      })
      return { protect, check }
    })
    sweep(`returns a bulkhead's permit, ${queued ? "queued" : "uncontended"}`, bulkhead, ok)

    const limiter = Effect.gen(function* () {
      const also = { total: { limit: 9, per: "1 day", acrossKeys: true } } as const
      const { protect, snapshot, quotas } = yield* RateLimiter.make({ limit: 1, per: 100, maxWait: 9_000, also })
      if (queued) yield* protect(ok)
      const check = Effect.fnUntraced(function* (attempts: number) {
        const { waiting, permitted } = yield* snapshot
        expect([waiting, (yield* quotas())[1]?.remaining]).toEqual([0, 9 - permitted])
        expect(permitted - Number(queued)).toSatisfy((charged: number) => charged >= attempts && charged <= 1)
        yield* hasOneSlot(protect)
      })
      return { protect, check }
    })
    sweep(`charges a rate limit only for a call that was let go, ${queued ? "queued" : "uncontended"}`, limiter, ok)
  }

  const halfOpen = Effect.gen(function* () {
    const { protect, state } = yield* CircuitBreaker.make(probing)
    yield* Effect.andThen(Effect.exit(protect(boom)), TestClock.adjust(1))
    const check = Effect.fnUntraced(function* (attempts: number) {
      if ((yield* state) === "Closed") expect(attempts).toBe(1)
      else yield* hasOneSlot(protect)
    })
    return { protect, check }
  })
  sweep("returns a breaker's probe slot", halfOpen, ok)

  const noTimer = () =>
    Effect.map(Effect.andThen(TestClock.adjust(250), H.pendingSleeps), (sleeps) => expect(sleeps).toBe(0))
  const timed = Effect.succeed<Subject>({
    protect: (work) => work.pipe(Deadline.shield, Timeout.after(9_000), Deadline.within(9_000)),
    check: noTimer
  })
  sweep("leaves no fiber or timer of a timeout, a deadline or a shield", timed, delayed(100, ok))

  const crowded = (bulkhead: Bulkhead.Options, meanwhile?: Bulkhead.Options) =>
    Effect.gen(function* () {
      const made = yield* Bulkhead.make({ ...bulkhead, maxWait: 9_000, maxKeys: 2 })
      const as = (tenant: string) => made.protectWith({ tenant, priority: "high" })
      const others = [yield* H.launch(as("a")(Effect.sleep(100))), yield* H.launch(made.protect(ok))]
      if (meanwhile) yield* H.launch(delayed(50, H.reload(made, { bulkhead: meanwhile })))
      const check = Effect.fnUntraced(function* () {
        expect(others.map(({ result }) => result)).toEqual([undefined, "ok"])
        expect(yield* made.snapshot).toMatchObject({ inFlight: 0, queued: 0 })
        yield* hasOneSlot(as("a"))
      })
      return { protect: as("a"), check }
    })
  sweep("returns a tenant's place under its cap", crowded({ maxPerTenant: 1 }), ok)
  sweep("returns an adaptive limit's permit", crowded({ maxConcurrent: "adaptive", maxLimit: 1 }), ok)
  sweep("returns a permit taken before a reload", crowded({ maxConcurrent: 3 }, { maxConcurrent: 1 }), delayed(100, ok))

  const hedged = Effect.gen(function* () {
    const policy = yield* Policy.make({
      name: "p",
      idempotent: true,
      maxKeys: 1,
      hedge: { after: 100 },
      throttle: {},
      circuitBreaker: {},
      bulkhead: { maxConcurrent: 2 }
    })
    const check = Effect.fnUntraced(function* () {
      yield* noTimer()
      expect(yield* policy.snapshot).toMatchObject({ bulkhead: { inFlight: 0 }, circuitBreaker: { failed: 0 } })
      const first = yield* H.launch(policy.protectWith({ key: "b" })(Effect.never))
      yield* Effect.andThen(hasOneSlot(policy.protectWith({ key: "b" })), first.interrupt)
    })
    return { protect: policy.protectWith({ key: "a" }), check }
  })
  sweep("leaves no attempt of a hedged call running or holding anything", hedged, Effect.never, ok)

  const sharing = (shape: (policy: Policy.Policy<unknown>, work: Work) => Work) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "p", idempotent: true, bulkhead: { maxConcurrent: 1, maxWait: 9_000 } })
      const check = Effect.fnUntraced(function* () {
        yield* noTimer()
        expect(yield* policy.bulkhead.snapshot).toMatchObject({ inFlight: 0, queued: 0 })
        yield* hasOneSlot(policy.protect)
      })
      return { protect: (work: Work) => shape(policy, work), check }
    })
  const borrowing = sharing((policy, work) => policy.protect(policy.protectWith({ coalesce: 1 })(work)))
  sweep("ends a shared run, and returns the permit that it borrowed", borrowing, delayed(100, ok))

  for (const order of ["retry-inside", "retry-outside"] as const) {
    const whole = Effect.gen(function* () {
      const policy = yield* Policy.make({
        name: "p",
        order,
        idempotent: true,
        maxKeys: 1,
        retry: { backoff: H.fixed(100) },
        circuitBreaker: {},
        bulkhead: { maxConcurrent: 1, maxWait: 9_000 },
        rateLimit: { limit: 9, per: 1 }
      })
      yield* H.launch(policy.protectWith({ key: "a" })(Effect.sleep(100)))
      const check = Effect.fnUntraced(function* () {
        yield* noTimer()
        expect(yield* policy.bulkhead.snapshot).toMatchObject({ inFlight: 0, queued: 0 })
        // With room for one key, another gets in only if the first was let go.
        yield* hasOneSlot(policy.protectWith({ key: "b" }))
      })
      return { protect: policy.protectWith({ key: "a" }), check }
    })
    sweep(`leaves nothing held in a whole policy, ${order}`, whole, boom, ok)
  }
})

describe("an interrupted caller of a timed policy", () => {
  test("waits for a driver's finalizers, and keeps their defects", function* () {
    const slowToStop = Pattern.driver({
      name: "slowToStop",
      make: () => ({ run: (call, next) => Effect.onInterrupt(next(call), () => delayed(100, Effect.die("broke"))) })
    })
    const policy = yield* Policy.make({ name: "p", patterns: [slowToStop()] })
    const { fiber } = yield* H.start(policy.protect(Effect.never))
    fiber.interruptUnsafe()
    yield* H.advance(99)
    expect(fiber.pollUnsafe()).toBeUndefined()
    yield* H.advance(1)
    const exit = yield* Fiber.await(fiber)
    expect([Exit.hasInterrupts(exit), Exit.hasDies(exit)]).toEqual([true, true])
  })

  test("lets its call finish, retries and all, while it is uninterruptible", function* () {
    const policy = yield* Policy.make({ name: "p", idempotent: true, retry: { backoff: H.fixed(100) } })
    const peer = H.dependency(boom, delayed(100, ok))
    const { fiber } = yield* H.start(Effect.uninterruptible(policy.protect(peer.call)))
    fiber.interruptUnsafe()
    yield* H.advance(200)
    expect(yield* policy.snapshot).toMatchObject({ attempts: { failed: 1, successful: 1 } })
  })
})
