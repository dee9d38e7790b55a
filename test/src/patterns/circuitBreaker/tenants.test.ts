import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import * as H from "../../../support/harness.ts"

const { boom, ok, resultOf, resultsOf, tally, test } = H

const make = Effect.map(Policy.make({ name: "p", timeout: 100, circuitBreaker: { openFor: 1_000 } }), (policy) => ({
  policy,
  as: (tenant) => policy.protectWith({ tenant })
}))

test("one tenant's failures, hangs or spent quota open only its own circuit", function* () {
  for (const trouble of [boom, Effect.never, Effect.fail({ status: 429, code: "insufficient_quota" })]) {
    const { policy, as } = yield* make
    const events = yield* H.record(policy.events)
    yield* H.startMany(50, as("bad")(trouble))
    yield* H.advance(100)
    expect([yield* resultOf(as("bad")(ok)), yield* resultOf(as("good")(ok))]).toEqual(["CircuitOpen", "ok"])
    expect(yield* resultOf(policy.protect(ok))).toBe("ok")
    expect(events.filter(({ _tag }) => _tag === "Transition")).toMatchObject([{ to: "Open", tenant: "bad" }])
    yield* H.advance(1_000)
    expect(tally(yield* resultsOf(5, as("bad")(ok)))).toEqual({ ok: 5 })
  }
})

test("an outage opens it for everyone, though each tenant calls only once", function* () {
  const { as } = yield* make
  const results = yield* Effect.forEach(H.range(100), (tenant) => resultOf(as(`t${tenant}`)(boom)))
  expect(tally(results).Boom).toBeLessThanOrEqual(15)
})

test("in an outage, a tenant whose calls had succeeded costs one more failure", function* () {
  const { as } = yield* make
  yield* as("good")(ok)
  for (const tenant of H.range(20)) yield* resultOf(as(`t${tenant}`)(boom))
  expect(tally(yield* resultsOf(10, as("good")(boom)))).toEqual({ Boom: 1, CircuitOpen: 9 })
})

test("many failing tenants do not open it for one whose calls succeed", function* () {
  const { as } = yield* make
  const good = []
  for (const _ of H.range(20)) {
    good.push(yield* resultOf(as("good")(ok)))
    for (const tenant of H.range(30)) yield* resultOf(as(`bad${tenant}`)(boom))
  }
  expect(tally(good)).toEqual({ ok: 20 })
})

test("forcing it open, and resetting it, reach every tenant", function* () {
  const { policy, as } = yield* make
  yield* resultsOf(20, as("bad")(boom))
  yield* policy.circuitBreaker.forceOpen
  expect(yield* resultOf(as("good")(ok))).toBe("CircuitOpen")
  yield* policy.circuitBreaker.reset
  expect(yield* resultOf(as("bad")(ok))).toBe("ok")
})

test("it closes again when the only calls are those of a tenant that never failed", function* () {
  const { policy, as } = yield* make
  yield* as("good")(ok)
  for (const tenant of H.range(20)) yield* resultOf(as(`t${tenant}`)(boom))
  expect([yield* policy.circuitBreaker.state, yield* resultOf(as("good")(ok))]).toEqual(["Open", "ok"])
  yield* H.advance(1_000)
  expect([tally(yield* resultsOf(5, as("good")(ok))), yield* policy.circuitBreaker.state]).toEqual([
    { ok: 5 },
    "Closed"
  ])
})

H.simulated("after an outage, one tenant that still fails does not keep the breaker open for another", function* () {
  const policy = yield* Policy.make({ ...Policy.adaptive, name: "p", idempotent: false, timeout: 1_000 })
  yield* Effect.forEach(H.range(60), (n) => resultOf(policy.protectWith({ tenant: `t${n % 10}` })(boom)))
  expect(yield* policy.circuitBreaker.state).toBe("Open")
  yield* H.launch(H.offer(10, 20_000, policy.protectWith({ tenant: "bad" })(H.delayed(2, boom))))
  yield* Effect.sleep(10_005)
  expect(tally(yield* H.burstOf(20, policy.protectWith({ tenant: "good" })(H.delayed(50, ok))))).toEqual({ ok: 20 })
})
