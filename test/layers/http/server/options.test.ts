import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { InvalidPolicy } from "effect-resilience"
import { EventStream, Guard, RateLimit } from "effect-resilience/layers/http"
import { inMemory, onSocket } from "./support.ts"

const wrongIn = <A, R>(made: Effect.Effect<A, unknown, R>) =>
  Effect.map(Effect.flip(made), (error) =>
    error instanceof InvalidPolicy ? error.problems.map(({ option }) => option) : error
  )

describe("bad options", () => {
  it.effect("of the server are all named", () =>
    Effect.gen(function* () {
      const options = {
        deadline: 0,
        routes: { "/exports": {} },
        trustedProxies: ["10.0.0.0/8", "proxy.internal"],
        maxResponseSize: -1,
        health: { live: "live", dependencies: { db: { check: true } } },
        timeout: 5
      }
      expect(yield* wrongIn(inMemory(Layer.empty, options as never))).toEqual(
        expect.arrayContaining([
          "deadline",
          "routes",
          "trustedProxies.1",
          "maxResponseSize",
          "health.live",
          "health.dependencies.db.check",
          "timeout"
        ])
      )
      expect(yield* wrongIn(onSocket(Layer.empty, { shutdown: { grace: Number.NaN } }))).toEqual(["shutdown.grace"])
      expect(yield* wrongIn(inMemory(Layer.empty, { guard: { maxConcurrent: 0 } }))).toEqual(["maxConcurrent"])
    })
  )

  it.effect("of a guard, a rate limit and an event stream are named", () =>
    Effect.gen(function* () {
      expect(yield* wrongIn(Guard.make({ perCaller: { maxConcurrent: 0.5 } }))).toEqual(["perCaller.maxConcurrent"])
      expect(yield* wrongIn(RateLimit.make({ limit: 1, per: 1, by: "user" as never }))).toEqual(["by"])
      expect(yield* wrongIn(EventStream.make({ heartbeat: 0 }))).toEqual(["heartbeat"])
    })
  )
})
