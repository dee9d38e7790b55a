// What the middleware promises on every store, under default settings.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Layer, Stream } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Bulkhead } from "effect-resilience"
import { Guard, Idempotency, IdempotencyStore } from "effect-resilience/layers/http"
import { patient } from "./contract.ts"
import { caller, counting, replica, serve, silently } from "./harness.ts"

type StoreLayer = Layer.Layer<IdempotencyStore.IdempotencyStore, unknown>

export const from = (user: string) => ({ headers: { "x-user": user } })
const newKey = () => crypto.randomUUID()

/** `smallLayer` gives a store with room for about 4 MB of responses. */
export const guarantees = (layer: () => StoreLayer, smallLayer: () => StoreLayer) => {
  const test = (title: string, body: () => Generator<Effect.Effect<unknown, unknown, unknown>>, store = layer) =>
    it.live(title, () => Effect.gen(body).pipe(Effect.scoped, Effect.provide(store()), silently) as Effect.Effect<void>)

  for (const concurrency of [1, 40])
    test(
      `a caller with large responses, ${concurrency} at a time, leaves room for others and runs no key twice`,
      function* () {
        const charge = counting()
        const large = HttpServerResponse.text("x".repeat(150_000), { status: 201 })
        const post = yield* replica(Effect.as(Effect.andThen(charge.handler, Effect.sleep(5)), large), patient)
        const [keys, greedy] = [Array.from({ length: 40 }, newKey), from(newKey())]
        const first = yield* Effect.forEach(keys, (key) => post(key, greedy), { concurrency })
        const served = first.filter(({ status }) => status === 201)
        expect(served.length).toBeGreaterThan(3)
        expect(served.every(({ text }) => text.length === 150_000)).toBe(true)
        expect(yield* post(newKey(), greedy)).toMatchObject({ status: 429, code: "idempotency-quota-exceeded" })

        const again = yield* Effect.forEach(
          keys.filter((_, i) => first[i]?.status === 201),
          (key) => post(key, greedy)
        )
        expect(again.every(({ status, replayed }) => status === 201 && replayed)).toBe(true)
        expect(charge.runs).toBe(served.length)
        const [key, other] = [newKey(), from(newKey())]
        expect([(yield* post(key, other)).status, (yield* post(key, other)).text.length]).toEqual([201, 150_000])
      },
      smallLayer
    )

  const text = Array.from({ length: 22 }, (_, index) => String(index % 10).repeat(100_000))
  const options = { status: 201, headers: { location: "/charges/1" } }
  for (const [kind, response] of [
    ["whole", () => HttpServerResponse.text(text.join(""), options)],
    ["streamed", () => HttpServerResponse.stream(Stream.encodeText(Stream.fromIterable(text)), options)]
  ] as const)
    test(`a ${kind} response of 2.2 MB reaches the first caller, and a repeat gets its status`, function* () {
      const charge = counting()
      const route = HttpRouter.add("POST", "/charges", Effect.map(charge.handler, response))
      const post = yield* serve(Layer.merge(route, Idempotency.layer({ caller, ...patient })))
      const key = newKey()
      const [first, again] = [yield* post(key), yield* post(key)]
      expect([first.status, first.text === text.join("")]).toEqual([201, true])
      expect(again).toMatchObject({ status: 201, code: "idempotency-response-not-stored", replayed: true })
      expect([again.headers.get("location"), charge.runs]).toEqual(["/charges/1", 1])
    })

  test("a guard or a policy around the handler leaves the key free when it refuses", function* () {
    const [guard, outer] = [yield* Guard.make({ maxConcurrent: 1 }), yield* Guard.make({ name: "outer" })]
    const bulkhead = yield* Bulkhead.make({ name: "charges", maxConcurrent: 1 })
    const charge = counting()
    const protectedCharge = Effect.catchTag(
      Idempotency.allowRetryIfRefusedBy(bulkhead.protect)(charge.handler),
      "BulkheadFull",
      () => Effect.succeed(HttpServerResponse.empty({ status: 503 }))
    )
    const [started, finish] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
    const hold = Effect.as(Effect.andThen(started.open, finish.await), HttpServerResponse.empty())
    const keyed = Idempotency.middleware({ caller, ...patient })
    const guarded = outer(guard(charge.handler))
    const [global, perRoute] = [
      yield* serve(Layer.merge(HttpRouter.add("POST", "/charges", guarded), Idempotency.layer({ caller, ...patient }))),
      yield* serve(Layer.provide(HttpRouter.add("POST", "/charges", guarded), keyed.layer))
    ]
    const posts = [global, perRoute, yield* replica(guarded, patient), yield* replica(protectedCharge, patient)]
    const sends = posts.map((post) => (post as typeof global)(newKey()))

    const holder = yield* Effect.forkChild((yield* replica(guard(bulkhead.protect(hold))))(undefined))
    yield* started.await
    expect((yield* Effect.all(sends)).map(({ status }) => status)).toEqual([503, 503, 503, 503])
    yield* Effect.andThen(finish.open, Fiber.join(holder))
    expect((yield* Effect.all(sends)).map(({ json }) => json.run)).toEqual([1, 2, 3, 4])
  })

  test("a stored response shows neither its cookies nor its body", function* () {
    const store = yield* IdempotencyStore.IdempotencyStore
    const stored: Array<string> = []
    const complete: typeof store.complete = (claim, text) => {
      stored.push(JSON.stringify(claim), text, Buffer.from(JSON.parse(text).encrypted, "base64").toString("latin1"))
      return store.complete(claim, text)
    }
    const response = HttpServerResponse.setCookie(HttpServerResponse.text("hunter2"), "session", "hunter2")
    const post = yield* Effect.provideService(replica(response, patient), IdempotencyStore.IdempotencyStore, {
      ...store,
      complete
    })
    const key = `hunter2-${newKey()}`
    yield* post(key, from("hunter2"))
    expect(yield* post(key, from("hunter2"))).toMatchObject({ text: "hunter2", replayed: true })
    expect(stored).toHaveLength(3)
    expect(stored.join()).not.toMatch(/hunter2|aHVudGVyMg/)
  })
}

/** For a store that holds `idempotency-store-*.v1`: what the first release wrote, and left when it was killed. */
export const expectFirstReleaseHonoured = Effect.gen(function* () {
  const charge = counting()
  const post = yield* replica(charge.handler, { ...patient, maxWait: 0 })
  const created = yield* post("created")
  expect(created).toMatchObject({ status: 201, json: { id: 7 }, replayed: true })
  expect(created.headers.get("location")).toBe("/charges/7")
  expect(created.headers.get("set-cookie")).toBe("receipt=7; Path=/; HttpOnly")
  expect(yield* post("empty")).toMatchObject({ status: 204, replayed: true })
  expect(yield* post("declined")).toMatchObject({ status: 402, text: "refusé", replayed: true })
  expect((yield* post("created", { body: "[]" })).code).toBe("idempotency-key-reused")
  expect([(yield* post("running")).code, charge.runs]).toEqual(["idempotency-in-progress", 0])
  const rolledBack = (yield* IdempotencyStore.IdempotencyStore).transaction !== undefined
  expect((yield* post("abandoned")).status).toBe(rolledBack ? 201 : 500)
  expect([(yield* post("new")).status, (yield* post("new")).replayed]).toEqual([201, true])
})
