import { describe, expect, expectTypeOf, it } from "@effect/vitest"
import { Cause, Effect, Logger, Stream } from "effect"
import { Balancer, Policy, RateLimiter, ResilientStream } from "effect-resilience"
import { createPolicy } from "effect-resilience/promise"
import * as H from "../../../support/harness.ts"

const { advance, advanceTo, delayed, ok, resultOf, start, startMany, test } = H

const remaining = (limiter: RateLimiter.Controls, key?: string) =>
  Effect.map(limiter.quotas(key), (quotas) => quotas.map((quota) => quota.remaining))

const answer = (total: number) => Effect.succeed({ usage: { total } })

describe.each([
  ["a strict window", undefined],
  ["a token bucket", 10_000]
])("tokens in %s", (_, burst) => {
  const make = (maxWait = 0, acrossKeys = false) =>
    Policy.make({
      name: "llm",
      timeout: false,
      rateLimit: {
        limit: 100,
        per: 60_000,
        maxWait,
        also: { tokens: { limit: 10_000, per: 60_000, burst, acrossKeys } }
      }
    })
  const ask = (llm: Effect.Success<ReturnType<typeof make>>, used: number, takes = 0, key?: string) =>
    (takes ? delayed(takes, answer(used)) : answer(used)).pipe(
      llm.protectWith({ key, cost: { tokens: 4_096 }, actualCost: (answer) => ({ tokens: answer.usage.total }) })
    )

  test("charges each limit its own cost, and 1 to one that is left out", function* () {
    const llm = yield* make()
    yield* llm.protectWith({ cost: { tokens: 6_000 } })(ok)
    yield* llm.protectWith({ cost: { main: 9 } })(ok)
    expect(yield* remaining(llm.rateLimit)).toEqual([90, 3_999])
    const refusals = yield* Effect.forEach([4_000, 10_001], (tokens) =>
      Effect.flip(llm.protectWith({ cost: { tokens } })(ok))
    )
    expect(refusals).toMatchObject([
      { reason: "Spent", limit: "tokens" },
      { reason: "CostTooHigh", limit: "tokens" }
    ])
    expect(yield* remaining(llm.rateLimit)).toEqual([90, 3_999])
  })

  test("charges what was used, and not what was reserved", function* () {
    const llm = yield* make()
    yield* Effect.replicateEffect(ask(llm, 50), 20)
    expect(yield* remaining(llm.rateLimit)).toEqual([80, 9_000])
  })

  for (const acrossKeys of [false, true]) {
    test(`a refund wakes waiters whose wait looked longer than maxWait (acrossKeys: ${acrossKeys})`, function* () {
      const llm = yield* make(5_000, acrossKeys)
      const calls = yield* Effect.forEach(H.range(6), (i) => start(ask(llm, 50, 100, acrossKeys ? `${i}` : undefined)))
      for (const _ of H.range(3)) yield* advance(100)
      expect(calls.map(({ ended }) => ended?.[1])).toEqual([100, 100, 200, 200, 300, 300])
    })
  }

  test("refuses a waiter as soon as no refund can come", function* () {
    const llm = yield* make(5_000)
    const calls = yield* startMany(3, ask(llm, 4_096, 100))
    yield* advance(100)
    expect(calls[2]?.ended).toEqual(["RateLimited", 100])
  })

  test("an overrun is a debt that later calls wait out, even those that were waiting", function* () {
    const llm = yield* make(600_000)
    yield* startMany(2, ask(llm, 7_952, 1))
    const waiter = yield* start(ask(llm, 0))
    yield* advance(1)
    expect((yield* remaining(llm.rateLimit))[1]).toBe(0)
    yield* advanceTo(600_000)
    expect(waiter.ended?.[1]).toBe(burst ? 60_000 : 60_001)
  })

  test("keeps the estimate of a call that fails, is interrupted or reports no usage", function* () {
    const llm = yield* make()
    const estimated = (tokens: number | undefined) =>
      llm.protectWith<unknown>({ cost: { tokens: 1_000 }, actualCost: () => ({ tokens }) })
    yield* resultOf(estimated(0)(H.boom))
    yield* (yield* start(estimated(0)(Effect.never))).interrupt
    yield* estimated(undefined)(ok)
    expect(yield* remaining(llm.rateLimit)).toEqual([97, 7_000])
  })

  test("settles a stream at its end, by its last element", function* () {
    const llm = yield* make()
    const seen = yield* Stream.make(10, 20).pipe(
      Stream.concat(Stream.make(30)),
      ResilientStream.protect(llm, { cost: { tokens: 4_096 }, actualCost: (last) => ({ tokens: last }) }),
      Stream.mapEffect(() => remaining(llm.rateLimit)),
      Stream.runCollect
    )
    expect([seen[0], yield* remaining(llm.rateLimit)]).toEqual([
      [99, 5_904],
      [99, 9_970]
    ])
  })
})

const tokens = { limit: 10, per: 1_000, also: { tokens: { limit: 100, per: 1_000 } } }

test("gives nothing back from a window that the charge has left", function* () {
  const limiter = yield* RateLimiter.make(tokens)
  yield* start(delayed(1_500, ok).pipe(limiter.protectWith({ cost: { tokens: 100 }, actualCost: () => 0 })))
  yield* advanceTo(1_000)
  yield* limiter.protectWith({ cost: { tokens: 60 } })(ok)
  yield* advanceTo(1_500)
  expect(yield* remaining(limiter)).toEqual([9, 40])
})

test("names what is wrong with a cost, and charges nothing", function* () {
  const limiter = yield* RateLimiter.make(tokens)
  const wrong: Array<[unknown, RegExp]> = [
    [{ token: 5 }, /cost\.token .*the limits are main, tokens/],
    [{ main: 1, tokens: -1 }, /cost\.tokens .*-1.*0 or more/],
    [{ tokens: Number.NaN }, /cost\.tokens .*NaN/],
    [{ tokens: "5" }, /cost\.tokens /],
    [{ tokens: undefined }, /cost\.tokens .*missing/],
    ...["5", [5], new Map([["tokens", 5]]), 5n].map((cost): [unknown, RegExp] => [cost, /for each limit by name/])
  ]
  for (const [cost, message] of wrong) {
    const cause = yield* Effect.flip(Effect.sandbox(limiter.protectWith({ cost: cost as never })(Effect.die("ran"))))
    expect(String(Cause.squash(cause))).toMatch(message)
  }
  expect(yield* remaining(limiter)).toEqual([10, 100])
})

test("a wrong actualCost is logged, and costs the caller neither its result nor more than the estimate", function* () {
  const fail = () => JSON.parse("{")
  for (const actualCost of [
    fail,
    () => ({ tokens: Number.NaN }),
    () => ({ token: 1 }),
    () => -1,
    () => null as never
  ]) {
    const logs: Array<string> = []
    const logger = Logger.layer([Logger.make(({ message }) => void logs.push(String(message)))])
    const limiter = yield* RateLimiter.make(tokens)
    expect(yield* ok.pipe(limiter.protectWith({ cost: { tokens: 30 }, actualCost }), Effect.provide(logger))).toBe("ok")
    expect([yield* remaining(limiter), logs]).toEqual([[9, 70], [expect.stringContaining("`actualCost` failed")]])
  }
})

test("a reload that removes a limit does not break the calls that name it", function* () {
  const limiter = yield* RateLimiter.make({ limit: 10, per: 1_000 })
  yield* H.reload(limiter, { rateLimit: { also: tokens.also } })
  expect(RateLimiter.limitNames(limiter)).toEqual(["main", "tokens"])
  yield* H.reload(limiter, {})
  expect(yield* limiter.protectWith({ cost: { tokens: 500 } })(ok)).toBe("ok")
  expect([RateLimiter.limitNames(limiter), RateLimiter.limitNames(yield* Policy.make({ name: "a" }))]).toEqual([
    ["main"],
    []
  ])
})

test("actualCost knows the call's value, in a service and beside a fallback", function* () {
  class Llm extends Policy.Service<Llm>()("llm", { rateLimit: tokens }) {}
  class Quota extends RateLimiter.Service<Quota>()("quota", tokens) {}
  const call = answer(7).pipe(
    Quota.protectWith({ actualCost: (answer) => ({ tokens: answer.usage.total }) }),
    Llm.protectWith({ actualCost: (answer) => ({ tokens: answer.usage.total }), fallback: () => Effect.succeed(0) })
  )
  expectTypeOf<Effect.Success<typeof call>>().toEqualTypeOf<{ usage: { total: number } } | number>()
  const left = Effect.all([Quota.use(remaining), Llm.use(({ rateLimit }) => remaining(rateLimit))])
  expect((yield* Effect.provide(Effect.andThen(call, left), [Llm.layer, Quota.layer])).flat()).toEqual([9, 93, 9, 93])
})

it("settles through the Promise entry", async () => {
  const llm = createPolicy({
    name: "llm",
    rateLimit: { ...tokens, per: "1 hour", also: { tokens: { limit: 100, per: "1 hour" } } }
  })
  const ask = () =>
    llm.run(async () => ({ used: 30 }), { cost: { tokens: 60 }, actualCost: ({ used }) => ({ tokens: used }) })
  await ask()
  await ask()
  await expect(ask()).rejects.toMatchObject({ reason: "Spent", limit: "tokens" })
  await llm.close()
})

test("settles under a balancer, where one target's spent quota does not stop the others", function* () {
  const balancer = yield* Balancer.make({ name: "llm", targets: ["a", "b"], rateLimit: tokens })
  const spent = Effect.sync(() => new Response(null, { headers: { "x-ratelimit-remaining-tokens": "0" } }))
  const call = balancer.callWith({ cost: { tokens: 60 }, actualCost: (_: Response) => ({ tokens: 1 }) })(() => spent)
  yield* Effect.replicateEffect(call, 3)
  expect((yield* balancer.snapshot).rateLimit).toMatchObject({ permitted: 3, available: 7 })
})

describe("a remainder that a response reports", () => {
  const respond = (headers: Record<string, string>, status = 200) =>
    Effect.sync(() => new Response(null, { status, headers }))
  const left = (count: number, seconds = 30) => respond({ ratelimit: `"default";r=${count};t=${seconds}` })
  const generous = { limit: 100, per: "1 minute", also: { inputTokens: { limit: 1_000, per: "1 minute" } } } as const

  test("is not exceeded until its reset, and holds for its key alone", function* () {
    const limiter = yield* RateLimiter.make(generous)
    yield* limiter.protect(left(2))
    expect(yield* remaining(limiter)).toEqual([2, 999])
    expect(yield* H.resultsOf(3, limiter.protectWith({ cost: 5 })(ok))).toEqual(["ok", "ok", "RateLimited"])
    expect(H.millis((yield* Effect.flip(limiter.protect(ok))).retryAfter)).toBe(30_000)
    expect(yield* limiter.protectWith({ key: "other" })(ok)).toBe("ok")
    yield* advance(30_000)
    expect(yield* remaining(limiter)).toEqual([89, 989])
  })

  test("is not spent by the failures of an outage", function* () {
    const limiter = yield* RateLimiter.make(generous)
    yield* limiter.protect(left(5, 3_600))
    expect(H.tally(yield* H.resultsOf(20, limiter.protect(H.status(502))))).toEqual({ Http502: 20 })
    expect(yield* remaining(limiter)).toEqual([5, 979])
  })

  test("holds down the limit of its name, from a refusal too, and never raises one", function* () {
    const limiter = yield* RateLimiter.make(generous)
    const headers = { "anthropic-ratelimit-input-tokens-remaining": "40", "x-ratelimit-remaining-requests": "5000" }
    yield* limiter.protect(respond({ ...headers, "x-ratelimit-remaining-tokens": "0" }, 429))
    expect(yield* remaining(limiter)).toEqual([99, 40])
    expect((yield* Effect.flip(limiter.protectWith({ cost: { inputTokens: 41 } })(ok))).limit).toBe("inputTokens")
  })

  test("leaves room for calls in flight, and takes no comfort from an answer that was overtaken", function* () {
    const limiter = yield* RateLimiter.make(generous)
    for (const [takes, count] of [
      [20, 9],
      [10, 7],
      [30, 8]
    ] as const)
      yield* start(limiter.protect(delayed(takes, left(count))))
    const seen = yield* Effect.replicateEffect(Effect.andThen(advance(10), remaining(limiter)), 3)
    expect(seen.map(([main]) => main)).toEqual([5, 6, 7])
    yield* limiter.protect(left(50))
    expect((yield* limiter.snapshot).available).toBe(50)
  })

  test("has calls wait for the reset, but for no more than an hour", function* () {
    const limiter = yield* RateLimiter.make({ ...generous, maxWait: "Infinity" })
    yield* limiter.protect(left(0, 999_999))
    const waiter = yield* start(limiter.protect(ok))
    yield* advance(7_200_000)
    expect(waiter.ended).toEqual(["ok", 3_600_000])
  })
})
