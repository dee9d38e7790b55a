// Random mixes of every kind of call, cut short at random, after which nothing may be left held.
import { expect } from "@effect/vitest"
import { Effect, Exit, Fiber, Random, Stream } from "effect"
import { Deadline, Policy, ResilientStream } from "effect-resilience"
import { Adapter } from "effect-resilience/extend"
import * as H from "../../support/harness.ts"

const { pick } = H

type Work = Effect.Effect<unknown, unknown>

for (const seed of H.range(10)) {
  H.simulated(`nothing is left held or open (${seed})`, function* () {
    const policy = yield* Policy.make({
      name: "p",
      idempotent: true,
      timeout: 60,
      order: yield* pick(["retry-inside", "retry-outside"] as const),
      retry: { backoff: H.fixed(5) },
      hedge: { after: 15 },
      circuitBreaker: { openFor: 50, probes: 2, failureRate: 0.7 },
      bulkhead: { maxConcurrent: 4, maxWait: yield* pick([0, 200]) }
    })
    const direct = Adapter.direct(policy, yield* Effect.context())
    let running = 0
    const counted = Effect.acquireRelease(
      Effect.sync(() => running++),
      () => Effect.sync(() => running--)
    )
    const answer: Work = Effect.gen(function* () {
      yield* counted
      yield* Effect.sleep(yield* pick([0, 1, 10, 20, 100]))
      return yield* yield* pick([H.ok, H.ok, H.ok, H.boom])
    }).pipe(Effect.scoped)

    const call = Effect.fnUntraced(function* (depth: number): Generator<Work, unknown, never> {
      const options = { tenant: yield* pick([undefined, ..."abcdef"]), priority: yield* pick(["low", "high"] as const) }
      const inner = Effect.suspend(() => call(depth - 1))
      const both = Effect.all([inner, inner], { concurrency: 2 })
      const work = yield* pick(depth === 0 ? [answer] : [answer, inner, both, Deadline.shield(inner)])
      const elements = Stream.scoped(
        Stream.mapEffect(Stream.concat(Stream.fromEffect(counted), Stream.make(1)), () => work)
      )
      const directly = Effect.callback((resume) => {
        const task: Adapter.Task = (attempt) => {
          const fiber = Effect.runForkWith(attempt.context)(Effect.andThen(Effect.yieldNow, work))
          fiber.addObserver((exit) => attempt.end(exit))
          return () => fiber.interruptUnsafe()
        }
        const started = direct(task, options, resume)
        return Effect.sync(() => started.interruptUnsafe())
      })
      const protect = yield* pick<Work>([
        policy.protectWith(options)(work),
        policy.protectWith({ ...options, coalesce: depth })(work),
        Stream.runDrain(ResilientStream.protect(elements, policy, { ...options, resume: () => elements })),
        directly
      ])
      const millis = yield* pick([1, 10, 15, 40])
      return yield* yield* pick([protect, protect, Deadline.within(protect, millis), Effect.timeout(protect, millis)])
    })

    const fibers = []
    for (const _ of H.range(120)) {
      fibers.push(yield* Effect.forkChild(call(2)))
      if ((yield* Random.next) < 0.1) yield* H.reload(policy, { bulkhead: { maxConcurrent: yield* pick([1, 4, 9]) } })
      yield* Effect.sleep(yield* pick([0, 5, 30]))
    }
    const exits = yield* Fiber.awaitAll(fibers)
    expect(exits.filter((exit) => Exit.hasDies(exit) || Exit.hasInterrupts(exit))).toEqual([])
    yield* Effect.sleep(2_000)
    expect([running, yield* policy.bulkhead.snapshot]).toMatchObject([0, { inFlight: 0, queued: 0 }])

    yield* H.reload(policy, { bulkhead: { maxConcurrent: 3 } })
    for (const tenant of [undefined, ..."abcdef"]) {
      // A success may still complete a window that is mostly failures.
      yield* Effect.andThen(H.resultsOf(10, policy.protectWith({ tenant })(H.ok)), Effect.sleep(100))
      expect(H.tally(yield* H.resultsOf(4, policy.protectWith({ tenant })(H.ok)))).toEqual({ ok: 4 })
    }
    expect(yield* policy.circuitBreaker.state).toBe("Closed")
    const peer = H.dependency(Effect.sleep(5))
    yield* Effect.replicateEffect(Effect.exit(policy.protectWith({ priority: "high" })(peer.call)), 9, {
      concurrency: 9
    })
    expect(peer.peak).toBe(3)
  })
}
