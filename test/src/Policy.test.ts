import { describe, expect } from "@effect/vitest"
import { Effect, type Exit, References } from "effect"
import { HttpClientError, HttpClientRequest, HttpClientResponse } from "effect/http"
import { Bulkhead, CircuitBreaker, CircuitOpen, Deadline, Outcome, Policy, TimedOut } from "effect-resilience"
import * as H from "../support/harness.ts"

const { advance, boom, delayed, dependency, finish, fixed, ok, resultOf, resultsOf, start, startMany, test } = H

const base = { name: "p", idempotent: true, retry: { backoff: fixed(100) } } as const
const tripsAt = (consecutive: number) => ({ window: { consecutive }, openFor: 10_000, probes: 1 })

describe("the order", () => {
  test("the breaker sees one outcome per call, and under retry-outside one per attempt", function* () {
    for (const [order, failed] of [
      [undefined, 1],
      ["retry-outside", 3]
    ] as const) {
      const policy = yield* Policy.make({ ...base, circuitBreaker: {}, order })
      yield* finish(policy.protect(boom))
      expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ failed })
    }
  })

  test("each attempt is charged and timed, and a call that sleeps between attempts holds no permit", function* () {
    const rateLimit = { limit: 10, per: "1 hour" } as const
    const policy = yield* Policy.make({ timeout: 50, rateLimit, bulkhead: { maxConcurrent: 1 }, ...base })
    const call = yield* start(policy.protectWith({ cost: 2 })(Effect.never))
    yield* advance(60)
    expect(yield* policy.protect(ok)).toBe("ok")
    yield* advance(1_000)
    expect([call.ended, (yield* policy.rateLimit.snapshot).available]).toEqual([["TimedOut", 350], 3])
  })

  test("a call that the breaker or the bulkhead refuses is not charged, and queues nowhere", function* () {
    const bulkhead = { maxConcurrent: 1, maxWait: 1_000, maxQueue: 1 }
    const policy = yield* Policy.make({ name: "p", circuitBreaker: {}, bulkhead, rateLimit: { limit: 9, per: 9_000 } })
    expect((yield* startMany(3, policy.protect(Effect.never)))[2]?.result).toBe("BulkheadFull")
    yield* policy.circuitBreaker.forceOpen
    expect(yield* resultOf(policy.protect(ok))).toBe("CircuitOpen")
    expect((yield* policy.rateLimit.snapshot).available).toBe(8)
  })

  test("a bulkhead piped outside holds its permit through the retries", function* () {
    const [policy, bulkhead] = [yield* Policy.make(base), yield* Bulkhead.make({ maxConcurrent: 1 })]
    yield* start(boom.pipe(policy.protect, bulkhead.protect))
    expect(yield* resultOf(bulkhead.protect(ok))).toBe("BulkheadFull")
  })
})

describe("outcomes", () => {
  const request = HttpClientRequest.get("/")
  const status = (status: number) => {
    const response = HttpClientResponse.fromWeb(request, new Response(null, { status }))
    const reason = new HttpClientError.StatusCodeError({ request, response })
    return [`HTTP ${status}`, Effect.fail(new HttpClientError.HttpClientError({ reason }))] as const
  }
  const broken = new HttpClientError.HttpClientError({ reason: new HttpClientError.TransportError({ request }) })
  const refusedHere = Effect.flatMap(CircuitBreaker.make({ initialState: "ForcedOpen" }), ({ protect }) => protect(ok))

  const examples: Record<Outcome.Outcome, Array<readonly [string, Effect.Effect<unknown, unknown>]>> = {
    success: [["a value", ok], ["an expected error", H.notFound], ...[400, 404, 409].map(status)],
    ignored: [
      ["an interruption", Effect.interrupt],
      ["a refusal raised here", Effect.scoped(refusedHere)]
    ],
    transient: [
      ["a typed error", boom],
      ["a timeout", Effect.never],
      ["a peer's timeout", Effect.fail(new TimedOut({ policy: "peer" }))],
      ["a broken connection", Effect.fail(broken)],
      ...[408, 500, 502, 504].map(status)
    ],
    overloaded: [["a peer's refusal", Effect.fail(new CircuitOpen({ policy: "peer" }))], ...[429, 503].map(status)],
    unsent: [["what classify says so of", Effect.fail("unsent")]],
    conflict: [],
    exhausted: [["a spent quota", Effect.fail({ status: 429, code: "insufficient_quota" })]],
    fatal: [["a defect", Effect.die("bug")], ...[501, 505].map(status)]
  }
  const effects = {
    success: { read: 1, write: 1, successful: 1, failed: 0 },
    ignored: { read: 1, write: 1, successful: 0, failed: 0 },
    transient: { read: 3, write: 1, successful: 0, failed: 1 },
    overloaded: { read: 3, write: 1, successful: 0, failed: 1 },
    unsent: { read: 3, write: 3, successful: 0, failed: 1 },
    conflict: { read: 3, write: 3, successful: 1, failed: 0 },
    exhausted: { read: 1, write: 1, successful: 0, failed: 1 },
    fatal: { read: 1, write: 1, successful: 0, failed: 1 }
  }
  const classify = (exit: Exit.Exit<unknown, unknown>) => (H.summary(exit) === "unsent" ? "unsent" : undefined)

  for (const outcome of Outcome.all) {
    for (const [name, answer] of examples[outcome]) {
      test(`${name} is ${outcome}`, function* () {
        const policy = yield* Policy.make({ ...base, circuitBreaker: {}, expected: ["NotFound"], classify })
        const [read, write] = [dependency(answer), dependency(answer)]
        yield* finish(policy.protect(read.call))
        const counts = (yield* policy.snapshot).circuitBreaker
        yield* finish(policy.protectWith({ idempotent: false })(write.call))
        expect({ ...counts, read: read.starts.length, write: write.starts.length }).toMatchObject(effects[outcome])
        if (outcome === "overloaded") expect(Outcome.ofExit(yield* Effect.exit(answer))).toBe(outcome)
      })
    }
  }

  test("`when` overrides the outcome for retry alone", function* () {
    const policy = yield* Policy.make({ ...base, retry: { when: () => false }, circuitBreaker: tripsAt(1) })
    expect(yield* resultsOf(2, policy.protect(boom))).toEqual(["Boom", "CircuitOpen"])
  })

  test("`expected` may be a predicate, and the error reaches the caller as it is", function* () {
    const error = new H.Boom({})
    const policy = yield* Policy.make({ ...base, expected: (found) => found === error, circuitBreaker: tripsAt(1) })
    expect(yield* Effect.flip(policy.protect(Effect.fail(error)))).toBe(error)
    expect(yield* policy.circuitBreaker.state).toBe("Closed")
  })

  test("a callback that throws does not cost the caller a result or a permit", function* () {
    const throws = () => {
      throw new Error("callback")
    }
    const policy = yield* Policy.make({
      ...base,
      classify: throws,
      retry: { when: throws },
      bulkhead: { maxConcurrent: 1 }
    })
    expect(yield* resultsOf(2, policy.protect(ok))).toEqual(["ok", "ok"])
  })

  test("our own refusals do not open the breaker", function* () {
    const policy = yield* Policy.make({ ...base, circuitBreaker: tripsAt(1), bulkhead: { maxConcurrent: 1 } })
    const calls = yield* startMany(20, policy.protect(delayed(10, ok)))
    yield* advance(10)
    expect(H.tally(calls.map(({ result }) => result))).toEqual({ ok: 1, BulkheadFull: 19 })
    expect(yield* policy.circuitBreaker.state).toBe("Closed")
  })
})

describe.each(["retry-inside", "retry-outside"] as const)("an open breaker, under %s", (order) => {
  test("is checked again after a wait in either queue, and the charge comes back", function* () {
    const rateLimit = { limit: 1, per: 1_000, maxWait: 5_000 }
    for (const queue of [{ bulkhead: { maxConcurrent: 1, maxWait: 5_000 } }, { rateLimit }]) {
      const policy = yield* Policy.make({ name: "p", order, circuitBreaker: tripsAt(1), ...queue })
      const peer = dependency(delayed(10, boom))
      const calls = yield* startMany(3, policy.protect(peer.call))
      yield* advance(1_000)
      expect([peer.starts.length, ...calls.map(({ result }) => result)]).toEqual([
        1,
        "Boom",
        "CircuitOpen",
        "CircuitOpen"
      ])
      if (policy.rateLimit) expect((yield* policy.rateLimit.snapshot).available).toBe(1)
    }
  })

  test("ends the retries of calls under way, with their last real error", function* () {
    const policy = yield* Policy.make({ ...base, order, circuitBreaker: {} })
    const peer = dependency(boom)
    const call = yield* start(policy.protect(peer.call))
    yield* finish(policy.circuitBreaker.forceOpen)
    expect([call.result, peer.starts]).toEqual(["Boom", [0]])
  })

  test("is probed with one attempt", function* () {
    const policy = yield* Policy.make({ ...base, order, circuitBreaker: tripsAt(1) })
    yield* finish(policy.protect(boom))
    const peer = dependency(boom)
    expect([yield* resultOf(policy.protect(peer.call)), peer.starts.length]).toEqual(["Boom", 1])
    expect(yield* policy.circuitBreaker.state).toBe("Open")
  })
})

describe("slowness is time in the dependency", () => {
  test("neither queueing nor backoff is slow, or counts towards the timeout", function* () {
    const policy = yield* Policy.make({
      ...base,
      timeout: 60,
      circuitBreaker: { minimumCalls: 1, slowCall: { after: 50, rate: 0.01 } },
      bulkhead: { maxConcurrent: 1, maxWait: 9_000 },
      rateLimit: { limit: 1, per: 200, maxWait: 9_000 }
    })
    yield* startMany(5, policy.protect(dependency(boom, delayed(40, ok)).call))
    yield* advance(9_000)
    expect((yield* policy.snapshot).circuitBreaker).toMatchObject({
      state: "Closed",
      window: { calls: 5, slow: 0, failed: 0 }
    })
  })

  test("a probe's lease does not run while it waits in our own queue", function* () {
    const rateLimit = { limit: 1, per: "1 minute", maxWait: "2 minutes" } as const
    const policy = yield* Policy.make({ name: "p", circuitBreaker: tripsAt(1), rateLimit })
    yield* Effect.andThen(resultOf(policy.protect(boom)), advance(10_000))
    expect((yield* finish(policy.protect(ok))).ended).toEqual(["ok", 60_000])
  })

  test("by default a probe's lease is no shorter than the timeout", function* () {
    const policy = yield* Policy.make({ name: "p", timeout: 50_000, circuitBreaker: tripsAt(1) })
    yield* finish(policy.protect(boom))
    yield* finish(policy.protect(delayed(49_000, ok)))
    expect(yield* policy.circuitBreaker.state).toBe("Closed")
  })
})

describe("a refusal means that no attempt started", () => {
  test("a retry that is refused ends with the last real error, which the breaker records", function* () {
    const policy = yield* Policy.make({ ...base, circuitBreaker: tripsAt(1), rateLimit: { limit: 1, per: 9_000 } })
    const call = yield* start(policy.protect(boom))
    yield* advance(100)
    expect([call.ended, yield* policy.circuitBreaker.state]).toEqual([["Boom", 100], "Open"])
  })

  test("nothing waits past the policy's deadline", function* () {
    const queued = yield* Policy.make({ name: "p", deadline: 300, bulkhead: { maxConcurrent: 1, maxWait: 9_000 } })
    const limited = yield* Policy.make({ name: "p", deadline: 300, rateLimit: { limit: 1, per: 400, maxWait: 9_000 } })
    yield* start(queued.protect(Effect.uninterruptible(Effect.sleep(1_000))))
    yield* limited.protect(ok)
    const calls = [yield* start(limited.protect(ok)), yield* finish(queued.protect(ok))]
    expect(calls.flatMap(({ ended }) => ended)).toEqual(["RateLimited", 0, "DeadlineExceeded", 300])
  })
})

describe("a hung dependency", () => {
  test("opens the breaker through timeouts", function* () {
    const policy = yield* Policy.make({ name: "p", timeout: 1_000, circuitBreaker: tripsAt(3) })
    yield* startMany(3, policy.protect(Effect.never))
    yield* advance(1_000)
    expect(yield* policy.circuitBreaker.state).toBe("Open")
  })

  const cases = [
    { usual: 10, patience: 999, state: "Closed" },
    { usual: 10, patience: 1_001, state: "Open" },
    { usual: 500, patience: 1_999, state: "Closed" },
    { usual: 500, patience: 2_001, state: "Open" },
    { patience: 9_000, state: "Closed" },
    { deadline: 600, patience: 299, state: "Closed" },
    { deadline: 600, patience: 300, state: "Open" }
  ]
  for (const { usual, deadline, patience, state } of cases) {
    const setting = `${usual ? `successes of ${usual} ms` : "no successes"}${deadline ? ` and a deadline of ${deadline} ms` : ""}`
    test(`with ${setting}, a caller who leaves at ${patience} ms leaves it ${state}`, function* () {
      for (const leaves of ["by deadline", "by interruption"]) {
        const policy = yield* Policy.make({ name: "p", deadline, circuitBreaker: tripsAt(1) })
        if (usual) yield* finish(policy.protect(delayed(usual, ok)))
        const hung = policy.protect(Effect.never)
        const call = yield* start(leaves === "by deadline" ? Deadline.within(hung, patience) : hung)
        yield* Effect.andThen(advance(patience), call.interrupt)
        expect(yield* policy.circuitBreaker.state, leaves).toBe(state)
      }
    })
  }
})

test("a reader of events that falls behind loses the oldest, and holds up no call", function* () {
  const policy = yield* Policy.make({ name: "p", circuitBreaker: { initialState: "ForcedOpen" } })
  const events = yield* H.record(policy.events)
  const flood = Effect.forEach(H.range(5_000), (key) => Effect.exit(policy.protectWith({ key: `${key}` })(ok)))
  yield* Effect.andThen(Effect.provideService(flood, References.PreventSchedulerYield, true), H.settle)
  expect([events.length, events.at(-1)?.key]).toEqual([1_024, "4999"])
})
