import { expect, expectTypeOf, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Scheduler } from "effect"
import { TestClock } from "effect/testing"
import { Policy } from "effect-resilience"
import { Script } from "effect-resilience/testing"

it.effect("fails twice, hangs, then succeeds, and records when and how each call ended", () =>
  Effect.gen(function* () {
    const retry = { maxAttempts: 4, backoff: { initial: 100, jitter: "none" } } as const
    const policy = yield* Policy.make({ name: "risk", idempotent: true, timeout: "1 second", retry })
    const risk = yield* Script.make([...Script.times(2, Effect.fail("down")), Effect.never, Effect.succeed(42)])
    expectTypeOf(risk.call).toEqualTypeOf<Effect.Effect<number, string>>()

    const fiber = yield* Effect.forkChild(policy.protect(risk.callWith("case 7")))
    yield* TestClock.adjust(300)
    expect(yield* risk.endings).toEqual(["failed", "failed", "running"])
    yield* TestClock.adjust("1 minute")

    expect(yield* Fiber.join(fiber)).toBe(42)
    expect(yield* risk.calls).toEqual([
      { input: "case 7", startedAt: 0, endedAt: 0, ending: "failed" },
      { input: "case 7", startedAt: 100, endedAt: 100, ending: "failed" },
      { input: "case 7", startedAt: 300, endedAt: 1300, ending: "interrupted" },
      { input: "case 7", startedAt: 1700, endedAt: 1700, ending: "succeeded" }
    ])
    expect([yield* risk.count, yield* risk.interruptions]).toEqual([4, 1])
  })
)

it.effect("repeats its last step, and tells a defect from a failure", () =>
  Effect.gen(function* () {
    const script = yield* Script.make([Effect.die("bug"), Effect.succeed(1)])
    const exits = yield* Effect.replicateEffect(Effect.exit(script.call), 3)
    expect(exits).toEqual([Exit.die("bug"), Exit.succeed(1), Exit.succeed(1)])
    expect(yield* script.endings).toEqual(["died", "succeeded", "succeeded"])
  })
)

it.effect("gives calls that overlap a step each, and lets a test wait for them", () =>
  Effect.gen(function* () {
    const script = yield* Script.make([Effect.delay(Effect.succeed("slow"), 100), Effect.succeed("quick")])
    const both = yield* Effect.forkChild(Effect.all([script.call, script.call], { concurrency: 2 }))
    yield* script.awaitCalls(2)
    expect(yield* script.count).toBe(2)
    yield* TestClock.adjust(100)
    expect(yield* Fiber.join(both)).toEqual(["slow", "quick"])
  })
)

it.effect("wakes a waiter wherever the scheduler happens to pause it", () =>
  Effect.gen(function* () {
    for (let operations = 2; operations < 12; operations++) {
      for (let turns = 0; turns < 4; turns++) {
        const script = yield* Script.make([Effect.void])
        const waiting = Effect.provideService(script.awaitCalls(1), Scheduler.MaxOpsBeforeYield, operations)
        const waiter = yield* Effect.forkChild(waiting, { startImmediately: true })
        yield* Effect.replicateEffect(Effect.yieldNow, turns)
        yield* script.call
        yield* Effect.replicateEffect(Effect.yieldNow, 20)
        expect(waiter.pollUnsafe(), `${operations} operations, ${turns} turns`).toEqual(Exit.void)
      }
    }
  })
)

it.effect("refuses a script with no steps, or one that is not an effect", () =>
  Effect.gen(function* () {
    for (const steps of [[], [42]]) {
      expect(String(yield* Effect.exit(Script.make(steps as never)))).toContain("a list of one or more effects")
    }
    expect(() => Script.times(-1, Effect.void)).toThrow("count is -1")
  })
)
