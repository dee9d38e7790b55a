import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, type Layer } from "effect"
import { HttpServerResponse } from "effect/http"
import { Idempotency, IdempotencyStore } from "effect-resilience/layers/http"
import { counting, eventually, replica, silently } from "./harness.ts"

const hour = 3_600_000
/** For real stores on a busy machine. */
export const patient = { storeTimeout: "20 seconds" } as const
const Store = IdempotencyStore.IdempotencyStore

export const newClaim = (overrides: Partial<IdempotencyStore.Claim> = {}): IdempotencyStore.Claim => ({
  key: crypto.randomUUID(),
  caller: "caller",
  fingerprint: "request",
  token: crypto.randomUUID(),
  lease: hour,
  timeToLive: hour,
  takeOver: false,
  ...overrides
})

const rival = (claim: IdempotencyStore.Claim, overrides: Partial<IdempotencyStore.Claim> = {}) =>
  newClaim({ key: claim.key, ...overrides })

/** What every store must do. Leases last a millisecond or an hour, so that no test depends on the machine's speed. */
export const storeContract = (layer: () => Layer.Layer<IdempotencyStore.IdempotencyStore, unknown>) => {
  const test = (
    title: string,
    body: (store: IdempotencyStore.Store) => Generator<Effect.Effect<unknown, unknown, unknown>>
  ) =>
    it.live(
      title,
      () =>
        Store.use(Effect.fnUntraced(body)).pipe(Effect.scoped, Effect.provide(layer()), silently) as Effect.Effect<void>
    )
  const verdict = (claim: IdempotencyStore.Claim) =>
    Store.use((store) => Effect.map(store.claim(claim), ({ _tag }) => _tag))
  const until = (claim: IdempotencyStore.Claim, expected: string) =>
    eventually(verdict(claim), (tag) => tag === expected)

  test("gives a key to one of 20 claims at once", function* () {
    const first = newClaim()
    const claims = Array.from({ length: 20 }, () => rival(first, { takeOver: true }))
    const verdicts = yield* Effect.forEach(claims, verdict, { concurrency: "unbounded" })
    expect(verdicts.toSorted()).toEqual(["Claimed", ...Array(19).fill("Running")])
  })

  test("returns a response exactly as it was stored", function* (store) {
    const claim = newClaim()
    const response = `'"; -- ü 😀 \n ${"x".repeat(200_000)}`
    yield* store.claim(claim)
    expect(yield* store.complete(claim, response)).toBe(true)
    expect(yield* store.complete(claim, response)).toBe(true)
    expect(yield* store.claim(rival(claim))).toEqual({ _tag: "Completed", response })
  })

  test("refuses another request under the key, while it runs, after its lease and once it is done", function* (store) {
    const claim = newClaim({ lease: 1 })
    const other = rival(claim, { fingerprint: "other", takeOver: true })
    yield* store.claim(claim)
    expect(yield* verdict(other)).toBe("Mismatch")
    yield* until(rival(claim), "Abandoned")
    expect(yield* verdict(other)).toBe("Mismatch")
    yield* store.complete(claim, "done")
    expect(yield* verdict(other)).toBe("Mismatch")
  })

  test("frees a released key, but never one that has its response", function* (store) {
    const first = newClaim()
    const second = rival(first, { fingerprint: "other" })
    yield* store.claim(first)
    yield* store.release(first)
    expect(yield* verdict(second)).toBe("Claimed")
    yield* store.complete(second, "done")
    yield* store.release(second)
    expect(yield* verdict(second)).toBe("Completed")
  })

  test("lets one claim take over from a dead process, whose late steps change nothing", function* (store) {
    const dead = newClaim({ lease: 1 })
    yield* store.claim(dead)
    yield* until(rival(dead), "Abandoned")
    const successors = Array.from({ length: 10 }, () => rival(dead, { takeOver: true }))
    const verdicts = yield* Effect.forEach(successors, verdict, { concurrency: "unbounded" })
    expect(verdicts.toSorted()).toEqual(["Claimed", ...Array(9).fill("Running")])

    yield* store.renew(dead)
    yield* store.release(dead)
    expect(yield* store.complete(dead, "late")).toBe(false)
    expect(yield* verdict(rival(dead, { takeOver: true }))).toBe("Running")
    expect(yield* store.complete(successors[verdicts.indexOf("Claimed")] ?? dead, "new")).toBe(true)
    expect(yield* store.claim(rival(dead))).toEqual({ _tag: "Completed", response: "new" })
  })

  test("renews a lease, and accepts a late response that nobody has replaced", function* (store) {
    const slow = newClaim({ lease: 1 })
    yield* store.claim(slow)
    yield* until(rival(slow), "Abandoned")
    yield* store.renew({ ...slow, lease: hour })
    expect(yield* verdict(rival(slow, { takeOver: true }))).toBe("Running")
    yield* store.renew(slow)
    yield* until(rival(slow), "Abandoned")
    expect(yield* store.complete(slow, "slow")).toBe(true)
  })

  test("forgets a key once it has expired", function* (store) {
    const claim = newClaim()
    yield* store.claim(claim)
    yield* store.complete({ ...claim, timeToLive: 1 }, "done")
    yield* until(rival(claim, { fingerprint: "other" }), "Claimed")
    expect(yield* store.complete(claim, "late")).toBe(false)
  })

  test("runs a key once across three replicas, which all give its response", function* () {
    const charge = counting(() => Effect.sleep("30 millis"))
    const replicas = yield* Effect.replicateEffect(replica(charge.handler, patient), 3)
    const key = crypto.randomUUID()
    const answers = yield* Effect.forEach([...replicas, ...replicas], (post) => post(key), { concurrency: "unbounded" })
    expect(answers.map(({ status, json }) => [status, json])).toEqual(Array(6).fill([201, { run: 1 }]))
    expect(answers.filter(({ replayed }) => !replayed)).toHaveLength(1)
    expect(charge.runs).toBe(1)
  })

  test("frees the key of a handler that declares a retry safe", function* () {
    const refusal = Effect.as(Idempotency.allowRetry, HttpServerResponse.empty({ status: 429 }))
    const key = crypto.randomUUID()
    expect((yield* (yield* replica(refusal, patient))(key)).status).toBe(429)
    expect((yield* (yield* replica(counting().handler, patient))(key)).status).toBe(201)
  })

  test("runs a key again after a shutdown cut it short only if its work rolled back", function* (store) {
    const key = crypto.randomUUID()
    const started = yield* Deferred.make<void>()
    yield* Effect.scoped(
      Effect.gen(function* () {
        const post = yield* replica(Effect.andThen(Deferred.succeed(started, undefined), Effect.never), patient)
        const request = yield* Effect.forkChild(post(key))
        yield* Deferred.await(started)
        yield* Fiber.interrupt(request)
      })
    )
    const again = yield* (yield* replica(counting().handler, patient))(key)
    expect([again.status, again.code]).toEqual(
      store.transaction ? [201, undefined] : [500, "idempotency-outcome-unknown"]
    )
  })
}

/** Once a stored sample is planted, its request must be replayed. That covers the hashes and the response's format. */
export const expectSampleReplayed = Effect.gen(function* () {
  const answer = yield* (yield* replica(counting().handler, patient))("sample")
  expect(answer).toMatchObject({ status: 201, json: { id: 7 }, replayed: true })
  expect(answer.headers.get("set-cookie")).toBe("receipt=7; Path=/; HttpOnly")
})

export const expectSampleUnreadable = Effect.gen(function* () {
  const charge = counting()
  const answer = yield* (yield* replica(charge.handler, patient))("sample")
  expect([answer.code, charge.runs]).toEqual(["idempotency-store-unavailable", 0])
})
