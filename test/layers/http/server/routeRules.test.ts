import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Priority } from "effect-resilience"
import { captureLogs, inMemory, onSocket, text } from "./support.ts"

const priority = Effect.map(Priority.current, (priority) => HttpServerResponse.text(priority))

const Routes = Layer.mergeAll(
  HttpRouter.addAll(
    ["/", "/cases/:id", "/cases/search", "/files/*"].map((path) => HttpRouter.route("GET", path as "/", priority))
  ),
  HttpRouter.use((router) =>
    Effect.forEach(["/daily", "/yearly"] as const, (path) =>
      router.prefixed("/v1").prefixed("/reports").add("GET", path, priority)
    )
  )
)

describe("exceptions for a route", () => {
  it.effect("follow the route that serves the request, and the closest name", () =>
    Effect.gen(function* () {
      const { send } = yield* inMemory(Routes, {
        routes: {
          "GET /": { priority: "critical" },
          "GET /cases/:id": { priority: "high" },
          "GET /files/*": { priority: "low" },
          "* /v1/*": { priority: "low" },
          "GET /v1/reports/daily": { priority: "high" }
        }
      })
      const expected = {
        "/": "critical",
        "/cases/7": "high",
        "/cases/search": "normal",
        "/files": "low",
        "/files/a/b": "low",
        "/v1/reports/daily": "high",
        "/v1/reports/yearly": "low"
      }
      const found = yield* Effect.forEach(Object.keys(expected), (path) => Effect.flatMap(send(path), text))
      expect(found).toEqual(Object.values(expected))
    })
  )

  const misspelt = { routes: { "GET /case/:id": {}, "POST /cases/:id": {}, "GET /cases/:id": {} } }

  it.effect("fail the server's Layer if they name no route", () =>
    Effect.gen(function* () {
      expect(yield* Effect.flip(onSocket(Routes, misspelt))).toMatchObject({
        _tag: "InvalidPolicy",
        problems: [{ option: "routes.GET /case/:id" }, { option: "routes.POST /cases/:id" }]
      })
    })
  )

  it.effect("are warned of once, where the routes come after the Layer", () => {
    const logs = captureLogs()
    return Effect.gen(function* () {
      const { send } = yield* inMemory(Routes, misspelt)
      yield* Effect.andThen(send("/"), send("/"))
      expect(logs.lines.map(({ text }) => text)).toEqual([expect.stringContaining("GET /case/:id")])
    }).pipe(Effect.provide(logs.layer))
  })
})
