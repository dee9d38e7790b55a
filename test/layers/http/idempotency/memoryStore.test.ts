import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Scope } from "effect"
import { TestClock } from "effect/testing"
import { Idempotency, IdempotencyStore } from "effect-resilience/layers/http"
import { storeContract } from "./contract.ts"
import { from, guarantees } from "./guarantees.ts"
import { caller, counting, replica } from "./harness.ts"

describe("the memory store", () => {
  storeContract(IdempotencyStore.layerMemory)

  guarantees(IdempotencyStore.layerMemory, () => IdempotencyStore.layerMemory({ maxSize: "4 MB" }))

  it.effect("gives a caller half of its keys, answers 503 when full, and has room again when keys expire", () =>
    Effect.gen(function* () {
      const post = yield* replica(counting().handler, { timeToLive: "1 hour" })
      yield* Effect.all([post("a"), post("b")])
      expect((yield* post("c")).json).toMatchObject({
        status: 429,
        code: "idempotency-quota-exceeded",
        retryable: true
      })
      yield* TestClock.adjust("30 minutes")
      yield* Effect.all([post("a", from("bo")), post("a", from("cy"))])
      expect((yield* post("a", from("di"))).json).toMatchObject({ status: 503, code: "idempotency-store-full" })
      expect((yield* post("a")).json).toEqual({ run: 1 })
      yield* TestClock.adjust("30 minutes")
      expect((yield* post("c")).json).toEqual({ run: 5 })
      expect((yield* post("a", from("bo"))).json).toEqual({ run: 3 })
    }).pipe(Effect.provide(IdempotencyStore.layerMemory({ maxKeys: 4 })))
  )
})

it.effect("there is no default store", () =>
  Effect.gen(function* () {
    // @ts-expect-error It needs an IdempotencyStore.
    const withNoStore: Effect.Effect<unknown, unknown, Scope.Scope> = Idempotency.make({ caller })
    expect(String(yield* Effect.flip(Effect.sandbox(withNoStore)))).toContain("IdempotencyStore")
  })
)

it.live("runtimes in one process each use their own store, and a runtime that has none harms no other", () =>
  Effect.gen(function* () {
    const scope = yield* Effect.scope
    const inNewRuntime = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) =>
      Effect.promise(() => Effect.runPromiseExit(Scope.provide(effect, scope)))
    const runsAKey = Effect.flatMap(Layer.build(IdempotencyStore.layerMemory()), (context) =>
      Effect.flatMap(Effect.provide(replica(counting().handler), context), (post) => post("k"))
    )
    const withNoStore = Idempotency.make({ caller }) as Effect.Effect<unknown, unknown, Scope.Scope>
    expect((yield* inNewRuntime(withNoStore))._tag).toBe("Failure")
    for (const _ of [1, 2]) expect(yield* yield* inNewRuntime(runsAKey)).toMatchObject({ status: 201, replayed: false })
  })
)
