import { describe, expect, it } from "@effect/vitest"
import { Effect, Latch } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Priority, Tenant } from "effect-resilience"
import type { ResilientServer } from "effect-resilience/layers/http"
import { inMemory, json, ok } from "./support.ts"

const rules: ResilientServer.Options = {
  routes: { "GET /exports": { priority: "low" }, "GET /payments/:id": { priority: "high" } },
  priority: ({ headers }) => (headers.urgent ? "critical" : undefined),
  tenant: ({ headers }) => headers.tenant
}

const servedBy = (handler: Effect.Effect<HttpServerResponse.HttpServerResponse>) =>
  HttpRouter.addAll((["/", "/exports", "/payments/:id"] as const).map((path) => HttpRouter.route("GET", path, handler)))

const heldBy = (latch: Latch.Latch) => servedBy(Effect.as(latch.await, ok))

describe("priorities and tenants", () => {
  it.effect("come from the route or the request, and reach the handler's fiber", () =>
    Effect.gen(function* () {
      const report = Effect.map(Effect.all([Priority.current, Tenant.current]), HttpServerResponse.jsonUnsafe)
      const { send } = yield* inMemory(servedBy(report), rules)
      const priorityAndTenant = (path: string, headers = {}) => Effect.flatMap(send(path, { headers }), json)
      expect(yield* priorityAndTenant("/")).toEqual(["normal", null])
      expect(yield* priorityAndTenant("/payments/7", { tenant: "acme" })).toEqual(["high", "acme"])
      expect(yield* priorityAndTenant("/exports")).toEqual(["low", null])
      expect(yield* priorityAndTenant("/exports", { urgent: "1" })).toEqual(["critical", null])
      expect(yield* priorityAndTenant("/", { tenant: "x".repeat(513) })).toMatchObject({ status: 400 })
    })
  )

  it.effect("ignore a priority that does not exist, as a header may name", () =>
    Effect.gen(function* () {
      const { send } = yield* inMemory(servedBy(Effect.map(Priority.current, HttpServerResponse.jsonUnsafe)), {
        ...rules,
        priority: ({ headers }) => headers.priority as Priority.Priority
      })
      expect(yield* json(yield* send("/exports", { headers: { priority: "constructor" } }))).toBe("low")
    })
  )

  it.effect("shed the lowest first", () =>
    Effect.gen(function* () {
      const latch = yield* Latch.make()
      const guard = { maxConcurrent: 1, maxQueue: 1, maxWait: "1 second" } as const
      const { begin } = yield* inMemory(heldBy(latch), { ...rules, guard })
      const [running, low, high] = [yield* begin("/"), yield* begin("/exports"), yield* begin("/payments/1")]
      expect(yield* json(yield* low)).toMatchObject({ status: 503, code: "overloaded" })
      yield* latch.open
      expect([(yield* running).status, (yield* high).status]).toEqual([200, 200])
    })
  )

  it.effect("answer 429 to a tenant at its cap", () =>
    Effect.gen(function* () {
      const latch = yield* Latch.make()
      const { begin, send } = yield* inMemory(heldBy(latch), { ...rules, guard: { maxPerTenant: 1 } })
      yield* begin("/", { headers: { tenant: "a" } })
      const other = yield* begin("/", { headers: { tenant: "b" } })
      expect(yield* json(yield* send("/", { headers: { tenant: "a" } }))).toMatchObject({ status: 429 })
      yield* latch.open
      expect((yield* other).status).toBe(200)
    })
  )
})
