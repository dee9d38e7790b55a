import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Layer } from "effect"
import { HttpRouter } from "effect/http"
import { TestClock } from "effect/testing"
import type { Engine } from "../../../../src/engine/Engine.ts"
import { registry, registryLayer } from "../../../../src/internal/Registry.ts"
import { inMemory, ok, settle } from "./support.ts"

const Routes = Layer.mergeAll(HttpRouter.add("GET", "/", ok))

/** A guard whose event loop runs every timer as late as the test says. */
const withLoopDelay = Effect.gen(function* () {
  const clock = yield* Clock.Clock
  let lostNanos = 0n
  const lagging = Object.create(clock, {
    monotonicTimeNanosUnsafe: { value: () => clock.monotonicTimeNanosUnsafe() + lostNanos }
  })
  const { send } = yield* inMemory(Routes, { guard: { maxConcurrent: "adaptive" } }).pipe(
    Effect.provideService(Clock.Clock, lagging)
  )
  const reasons: Array<string> = []
  const [guard] = (yield* registry).members as ReadonlyArray<Engine>
  guard?.events.listen((event) => event._tag === "LimitChanged" && reasons.push(event.reason))

  const turn = Effect.fnUntraced(function* (lateMillis: number) {
    yield* Effect.andThen(Effect.forkChild(Effect.replicateEffect(send("/"), 12, { concurrency: "unbounded" })), settle)
    lostNanos += BigInt(lateMillis) * 1_000_000n
    yield* Effect.andThen(TestClock.adjust(10), settle)
  })
  return { reasons, turns: (...delays: Array<number>) => Effect.forEach(delays, turn) }
})

describe("an adaptive guard", () => {
  it.effect("counts requests that arrive together, though their handlers never wait", () =>
    Effect.gen(function* () {
      const { send } = yield* inMemory(Routes, { guard: { maxConcurrent: "adaptive", maxLimit: 3, maxWait: 0 } })
      const responses = yield* Effect.replicateEffect(send("/"), 5, { concurrency: "unbounded" })
      expect(responses.map(({ status }) => status)).toEqual([200, 200, 200, 503, 503])
    })
  )

  it.effect("lowers its limit while the event loop stays late, and raises it afterwards", () =>
    Effect.gen(function* () {
      const { reasons, turns } = yield* withLoopDelay
      yield* turns(80, 80, 80, 80, 80)
      expect(reasons).toContain("EventLoopDelay")
      yield* turns(...Array.from({ length: 30 }, () => 0))
      expect(reasons.at(-1)).not.toBe("EventLoopDelay")
    }).pipe(Effect.provide(registryLayer))
  )

  it.effect("takes no single long pause for overload", () =>
    Effect.gen(function* () {
      const { reasons, turns } = yield* withLoopDelay
      yield* turns(0, 900, 0, 900, 0, 0)
      expect(reasons).not.toContain("EventLoopDelay")
    }).pipe(Effect.provide(registryLayer))
  )
})
