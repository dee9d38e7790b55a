import { describe, expect, it } from "@effect/vitest"
import { Cause, Effect, Exit, Layer } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { Idempotency, IdempotencyStore } from "effect-resilience/layers/http"
import { storeContract } from "./contract.ts"
import { caller, connect, counting, replica } from "./harness.ts"

describe("the memory store", () => {
  storeContract(IdempotencyStore.layerMemory)

  it.effect("answers 503 when full, keeps its unexpired keys, and has room again when they expire", () =>
    Effect.gen(function* () {
      const post = yield* replica(counting().handler, { timeToLive: "1 hour" })
      yield* post("a")
      yield* TestClock.adjust("30 minutes")
      yield* post("b")
      const refused = yield* post("c")
      expect(refused).toMatchObject({ status: 503, json: { code: "idempotency-store-full", retryable: true } })
      expect(refused.headers.get("retry-after")).toBe("1")
      expect((yield* post("a")).json).toEqual({ run: 1 })
      yield* TestClock.adjust("30 minutes")
      expect((yield* post("c")).json).toEqual({ run: 3 })
      expect((yield* post("b")).json).toEqual({ run: 2 })
    }).pipe(Effect.provide(IdempotencyStore.layerMemory({ maxKeys: 2 })))
  )

  it.effect("is also full once its responses reach maxSize", () =>
    Effect.gen(function* () {
      const post = yield* replica(Effect.succeed(HttpServerResponse.text("x".repeat(2_000))))
      expect((yield* post("a")).status).toBe(200)
      expect((yield* post("b")).code).toBe("idempotency-store-full")
      yield* TestClock.adjust("24 hours")
      expect((yield* post("b")).status).toBe(200)
    }).pipe(Effect.provide(IdempotencyStore.layerMemory({ maxSize: "1 KiB" })))
  )
})

it.live("fails loudly when a store is merged beside the routes and not provided to them", () =>
  Effect.gen(function* () {
    const routes = Idempotency.layer({ caller })
    const server = HttpRouter.serve(routes, { disableListenLog: true })
    const store = IdempotencyStore.layerMemory()
    for (const wiring of [Layer.mergeAll(server, store), Layer.mergeAll(store, server)]) {
      const exit = yield* Effect.exit(Effect.scoped(connect(wiring)))
      expect(Exit.isFailure(exit) && Cause.pretty(exit.cause)).toContain("Layer.provide")
    }
    yield* connect(Layer.provide(server, store))
  })
)
