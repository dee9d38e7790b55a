import { describe, expect } from "@effect/vitest"
import { Clock, Effect, Exit } from "effect"
import { Deadline, Fallback, LastKnown, Outcome, Policy, Timeout } from "effect-resilience"
import * as H from "../support/harness.ts"

const { advance, delayed, boom, dependency, finish, notFound, ok, resultOf, test } = H

const refusing = Policy.make({ name: "p", circuitBreaker: { initialState: "ForcedOpen" } })

describe("a fallback", () => {
  test("can be a value, another service, a typed error or a function; with none the call fails closed", function* () {
    const policy = yield* refusing
    const results = [
      yield* policy.protectWith({ fallback: Fallback.value("degraded") })(ok),
      yield* policy.protectWith({ fallback: Fallback.orElse(({ _tag }) => Effect.succeed(`replica: ${_tag}`)) })(ok),
      yield* resultOf(policy.protectWith({ fallback: Fallback.fail(() => new H.NotFound()) })(ok)),
      yield* policy.protectWith({ fallback: ({ policy }) => Effect.succeed(policy) })(ok),
      yield* resultOf(policy.protect(ok))
    ]
    expect(results).toEqual(["degraded", "replica: CircuitOpen", "NotFound", "p", "CircuitOpen"])
  })

  test("comes after every attempt, once, and the failure is still counted and reported", function* () {
    const policy = yield* Policy.make({ name: "p", idempotent: true, retry: {}, circuitBreaker: {} })
    const events = yield* H.record(policy.events)
    const peer = dependency(boom)
    const call = yield* finish(
      policy.protectWith({ fallback: Fallback.value("degraded", { on: ["Boom"] }) })(peer.call)
    )
    expect([call.result, peer.starts.length]).toEqual(["degraded", 3])
    expect(events.map(({ _tag }) => _tag)).toEqual(["Retrying", "Retrying", "RetryStopped", "FellBack"])
    expect(yield* policy.snapshot).toMatchObject({ fallbacks: 1, circuitBreaker: { failed: 1, successful: 0 } })
  })

  test("leaves alone business errors, defects and interruptions", function* () {
    const protect = (yield* Policy.make({ name: "p" })).protectWith({ fallback: Fallback.value(1, { on: ["Boom"] }) })
    const work = [notFound, Effect.die(new H.Boom({})), Effect.interrupt]
    expect(yield* Effect.forEach(work, (each) => resultOf(protect(each)))).toEqual([
      "NotFound",
      "defect",
      "interrupted"
    ])
  })

  test("is chosen by kind of error with byTag, which fires for no other", function* () {
    const protect = Fallback.protect(Fallback.byTag({ TimedOut: () => Effect.succeed("slow"), Boom: () => ok }))
    expect(yield* protect(Timeout.after(ok, 0))).toBe("slow")
    expect(yield* protect(boom)).toBe("ok")
    expect(yield* resultOf(protect(Deadline.within(ok, 0)))).toBe("DeadlineExceeded")
    expect(yield* resultOf(protect(Effect.fail({ _tag: "toString" })))).toBe("toString")
  })

  test("matches the tag of a reason or a cause, and is given the error that has it", function* () {
    const reason = { _tag: "UniqueViolation" }
    const duplicate = Effect.fail({ _tag: "Mine", cause: { _tag: "SqlError", reason } })
    expect(yield* Fallback.protect(duplicate, Fallback.orElse(Effect.succeed, { on: ["UniqueViolation"] }))).toBe(
      reason
    )
    expect(yield* Fallback.protect(duplicate, Fallback.byTag({ UniqueViolation: Effect.succeed }))).toBe(reason)
  })

  test("fires for any failure of the dependency, or for what a predicate picks, and still for ours", function* () {
    const sdk = (status: number) => Effect.tryPromise(() => Promise.reject(Object.assign(new Error(), { status })))
    const work = [sdk(503), sdk(404), (yield* refusing).protect(ok), Effect.die("bug")]
    const under = (on: Fallback.UntaggedOptions["on"]) =>
      Effect.forEach(work, (each) => resultOf(Fallback.protect(each, Fallback.value("degraded", { on }))))
    expect(yield* under("failure")).toEqual(["degraded", "UnknownError", "degraded", "defect"])
    const is404 = (error: unknown) => Outcome.read(Exit.fail(error)).status === 404
    expect(yield* under(is404)).toEqual(["UnknownError", "degraded", "degraded", "defect"])
  })

  test("holds no permit, and runs outside the policy's own deadline", function* () {
    const policy = yield* Policy.make({ name: "p", deadline: 100, bulkhead: { maxConcurrent: 1 } })
    const fallback = Fallback.orElse(() => policy.protect(delayed(50, ok)))
    expect((yield* finish(policy.protectWith({ fallback })(Effect.never))).ended).toEqual(["ok", 150])
  })

  test("answers as an inherited deadline passes", function* () {
    const call = (yield* Policy.make({ name: "p" })).protectWith({ fallback: Fallback.value("degraded") })(Effect.never)
    expect((yield* finish(Deadline.within(call, 1_000))).ended).toEqual(["degraded", 1_000])
  })

  for (const [name, limit] of Object.entries({ deadline: Deadline.within(1_000), timeout: Timeout.after(1_000) })) {
    test(`keeps its reserve of an enclosing ${name}, in a policy and alone`, function* () {
      const fallback = Fallback.orElse(() => delayed(150, ok), { reserve: 200 })
      const inPolicy = yield* H.start(
        limit((yield* Policy.make({ name: "p" })).protectWith({ fallback })(Effect.never))
      )
      const alone = yield* finish(limit(Fallback.protect(Effect.never, fallback)))
      expect([inPolicy, alone].flatMap(({ ended }) => ended)).toEqual(["ok", 950, "ok", 950])
    })
  }
})

describe("the last known value", () => {
  const through = (store: LastKnown.LastKnown<unknown>, key: string, work: Effect.Effect<unknown, unknown>) =>
    resultOf(Fallback.protect(work, Fallback.lastKnown(store, key, { on: ["Boom"] })))

  test("is served with its age, for its key only, by default for 5 minutes", function* () {
    const store = yield* LastKnown.make()
    expect(yield* through(store, "a", ok)).toBe("ok")
    yield* advance(300_000)
    const stale = (yield* through(store, "a", boom)) as LastKnown.Stale<string>
    expect([LastKnown.isStale(stale), stale.value, H.millis(stale.age)]).toEqual([true, "ok", 300_000])
    expect([yield* through(store, "b", boom), yield* through(store, "a", notFound)]).toEqual(["Boom", "NotFound"])
    yield* advance(1)
    expect(yield* through(store, "a", boom)).toBe("Boom")
  })

  test("is served for any failure of the dependency, if `on` says so", function* () {
    const protect = Fallback.protect(Fallback.lastKnown(yield* LastKnown.make(), "a", { on: "failure" }))
    yield* protect(ok)
    expect(yield* protect(Effect.fail(new Error("socket hang up")))).toMatchObject({ value: "ok" })
  })

  test("is bounded in number, by default to 1,000: the oldest answer goes", function* () {
    const store = yield* LastKnown.make<number>()
    for (const key of [...H.range(1_000), 0, 1_000]) yield* store.set(`${key}`, key)
    const clock = yield* Clock.Clock
    expect(H.range(1_001).filter((key) => store.getUnsafe(`${key}`, clock) === undefined)).toEqual([1])
  })

  test("is not set by a call that began before a newer answer, or before it was invalidated", function* () {
    const store = yield* LastKnown.make()
    for (const key of ["a", "b"])
      yield* Effect.forkChild(through(store, key, Effect.delay(Effect.succeed("old"), 500)), { startImmediately: true })
    yield* H.advance(10)
    yield* through(store, "a", Effect.succeed("new"))
    yield* store.invalidate("b")
    yield* H.advance(500)
    expect([yield* through(store, "a", boom), yield* through(store, "b", boom)]).toMatchObject([
      { value: "new" },
      "Boom"
    ])
  })

  test("may be undefined, and can be invalidated", function* () {
    const store = yield* LastKnown.make()
    yield* through(store, "a", Effect.undefined)
    expect(yield* through(store, "a", boom)).toBeInstanceOf(LastKnown.Stale)
    yield* store.invalidate("a")
    expect(yield* through(store, "a", boom)).toBe("Boom")
  })

  test("is not replaced by a value that the policy classifies as a failure", function* () {
    const fallback = Fallback.lastKnown(yield* LastKnown.make(), "a")
    const policy = yield* Policy.make({
      name: "p",
      classify: (exit) => (H.summary(exit) === 503 ? "overloaded" : undefined)
    })
    const protect = policy.protectWith({ fallback })
    yield* Effect.andThen(protect(ok), protect(Effect.succeed(503)))
    expect((yield* finish(protect(Effect.never))).result).toMatchObject({ value: "ok" })
  })

  test("has a service, whose Layer refuses bad options", function* () {
    class Rates extends LastKnown.Service<Rates, number>()("rates", { maxEntries: 0, maxAge: -1 }) {}
    const error = yield* Effect.flip(Effect.provide(Effect.void, Rates.layer))
    expect(error).toMatchObject({ policy: "rates", problems: [{ option: "maxEntries" }, { option: "maxAge" }] })
  })
})
