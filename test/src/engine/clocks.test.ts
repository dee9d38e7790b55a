import { execFile } from "node:child_process"
import { getEventListeners } from "node:events"
import { promisify } from "node:util"
import { describe, expect, it, onTestFinished, vi } from "@effect/vitest"
import { Clock, Effect, Fiber, Stream } from "effect"
import { TestClock } from "effect/testing"
import { CircuitBreaker, Policy } from "effect-resilience"
import { CurrentRegistry, Registry } from "../../../src/internal/Registry.ts"
import * as H from "../../support/harness.ts"
import { root } from "../../support/typeCheck.ts"

const { ok, test } = H

describe("clocks", () => {
  it("a 30-day window and a 30-day timeout hold on day 29 and end on day 30, on the live clock", async () => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setImmediate", "clearImmediate", "Date"], now: 0 })
    vi.spyOn(performance, "now").mockImplementation(() => Date.now())
    onTestFinished(() => void vi.useRealTimers().restoreAllMocks())
    const day = 86_400_000
    const program = Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "p", timeout: "30 days", rateLimit: { limit: 1, per: "30 days" } })
      const hung = yield* H.launch(policy.protect(Effect.never))
      const seen = []
      for (const wait of [29 * day, day]) {
        yield* Effect.sleep(wait + 1)
        seen.push(hung.result, yield* H.resultOf(policy.protect(ok)))
      }
      return seen
    })
    const result = Effect.runPromise(Effect.scoped(program))
    await vi.advanceTimersByTimeAsync(31 * day)
    expect(await result).toEqual(["pending", "RateLimited", "TimedOut", "ok"])
  })

  test("a jump of the wall clock moves nothing", function* () {
    const real = yield* Clock.Clock
    let skew = 0
    const clock = { ...real, currentTimeMillisUnsafe: () => real.currentTimeMillisUnsafe() + skew }
    const policy = yield* Policy.make({
      name: "p",
      circuitBreaker: { minimumCalls: 1 },
      rateLimit: { limit: 1, per: 9_000 }
    })
    const call = (key: string, work: Effect.Effect<unknown, unknown>) =>
      H.resultOf(policy.protectWith({ key })(work)).pipe(Effect.provideService(Clock.Clock, clock))
    yield* Effect.all([call("open", H.boom), call("spent", ok)])
    skew = 86_400_000
    expect(yield* Effect.all([call("open", ok), call("spent", ok)])).toEqual(["CircuitOpen", "RateLimited"])
  })

  test("a timeout follows the clock of the fiber that calls", function* () {
    const policy = yield* Policy.make({ name: "p", timeout: 1_000 })
    const other = yield* TestClock.make()
    const here = yield* H.start(policy.protect(Effect.never))
    const there = yield* H.start(Effect.provideService(policy.protect(Effect.never), Clock.Clock, other))
    yield* Effect.andThen(other.adjust(1_000), Fiber.await(there.fiber))
    expect([here.result, there.result]).toEqual(["pending", "TimedOut"])
  })
})

describe("what is left behind", () => {
  test("10,000 closed breakers leave no registry entry, reader or timer", function* () {
    const registry = new Registry()
    const useOne = Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make({ minimumCalls: 1 })
      const reader = yield* Effect.forkDetach(Stream.runDrain(breaker.transitions), { startImmediately: true })
      yield* Effect.exit(breaker.protect(H.boom))
      expect(registry.members).toHaveLength(1)
      return reader
    }).pipe(Effect.scoped, Effect.provideService(CurrentRegistry, registry))
    yield* Fiber.joinAll(yield* Effect.replicateEffect(useOne, 10_000))
    expect([registry.members, yield* H.pendingSleeps]).toEqual([[], 0])
  })

  test("1,000 calls of 3 attempts leave no listener on the signal that they share", function* () {
    const policy = yield* Policy.make({ name: "p", idempotent: true, retry: { backoff: H.fixed(0) }, budget: false })
    const { signal } = new AbortController()
    const peer = H.dependency(Effect.andThen(Effect.yieldNow, H.boom))
    const run = Effect.runPromiseExitWith(yield* Effect.context())
    yield* Effect.promise(() => Promise.all(H.range(1_000).map(() => run(policy.protect(peer.call), { signal }))))
    expect([peer.starts.length, getEventListeners(signal, "abort")]).toEqual([3_000, []])
  })

  it("a process stays for a retry that it awaits, and not for idle policies", { timeout: 120_000 }, async () => {
    // The scope is never closed. Were any of these hour-long timers left, the process would be killed instead.
    const script = `
      import * as Effect from "effect/Effect"
      import * as Scope from "effect/Scope"
      import { Policy } from "effect-resilience"
      Effect.gen(function* () {
        const policy = yield* Policy.make({
          name: "p", idempotent: true, timeout: "1 hour", deadline: "2 hours",
          retry: { backoff: { initial: 150, jitter: "none" } },
          circuitBreaker: { window: { consecutive: 1 }, openFor: "1 hour" },
          bulkhead: { maxWait: "1 hour" }, rateLimit: { limit: 9, per: "1 hour", maxWait: "1 hour" }
        })
        let attempts = 0
        const work = Effect.delay(Effect.suspend(() => Effect.fail(++attempts)), 1)
        console.log(yield* Effect.flip(policy.protect(work)), yield* policy.circuitBreaker.state)
      }).pipe(Scope.provide(Scope.makeUnsafe()), Effect.runPromise)`
    const flags = ["--conditions=effect-resilience-source", "--input-type=module", "--eval", script]
    const env = { ...process.env, FORCE_COLOR: "0" }
    const { stdout } = await promisify(execFile)(process.execPath, flags, { cwd: root, env, timeout: 100_000 })
    expect(stdout).toBe("3 Open\n")
  })
})
