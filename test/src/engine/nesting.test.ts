import { describe, expect } from "@effect/vitest"
import { Effect, Exit, Stream } from "effect"
import { Deadline, Policy, ResilientStream } from "effect-resilience"
import * as H from "../../support/harness.ts"

const { boom, delayed, dependency, finish, ok, resultsOf, tally, test } = H

describe("a call inside another of the same policy", () => {
  test("is part of its probe, so the breaker closes", function* () {
    const policy = yield* Policy.make({ name: "p", circuitBreaker: { probes: 1, openFor: 1_000 } })
    yield* resultsOf(10, policy.protect(boom))
    yield* H.advance(1_000)
    expect(tally(yield* resultsOf(60, policy.protect(policy.protect(ok))))).toEqual({ ok: 60 })
    expect(yield* policy.circuitBreaker.state).toBe("Closed")
  })

  test("does not deadlock a full bulkhead", function* () {
    const policy = yield* Policy.make({ name: "p", bulkhead: { maxConcurrent: 2, maxWait: "1 minute" } })
    const peer = dependency(delayed(10, ok))
    const calls = yield* H.startMany(6, policy.protect(delayed(10, policy.protect(peer.call))))
    yield* H.advance(100)
    expect([H.reasons(calls), peer.peak]).toEqual([{ ok: 6 }, 2])
  })

  test("borrows its permit from a shielded step too", function* () {
    const policy = yield* Policy.make({ name: "p", bulkhead: { maxConcurrent: 1 } })
    expect(yield* H.resultOf(policy.protect(Deadline.shield(policy.protect(ok))))).toBe("ok")
  })

  test("borrows a stream's permit after its first element too, and only while it is open", function* () {
    const policy = yield* Policy.make({ name: "p", bulkhead: { maxConcurrent: 1 } })
    const pages = Stream.mapEffect(Stream.rechunk(Stream.make(1, 2, 3), 1), () => policy.protect(ok))
    expect(yield* H.resultOf(Stream.runCollect(ResilientStream.protect(pages, policy)))).toEqual(["ok", "ok", "ok"])
    const [context] = yield* Stream.runCollect(ResilientStream.protect(Stream.fromEffect(Effect.context()), policy))
    yield* H.start(policy.protect(Effect.never))
    expect(yield* H.resultOf(Effect.provide(policy.protect(ok), context))).toBe("BulkheadFull")
  })
})

describe("nested retries do not multiply", () => {
  const make = (name, options = {}) =>
    Policy.make({ name, idempotent: true, retry: { backoff: H.fixed(100) }, ...options })

  test("on a value", function* () {
    const retry = { when: (exit) => Exit.isSuccess(exit) && exit.value === "pending" }
    const [outer, inner] = [yield* make("outer", { retry }), yield* make("inner", { retry })]
    const peer = dependency(Effect.succeed("pending"))
    expect([(yield* finish(outer.protect(inner.protect(peer.call)))).result, peer.starts.length]).toEqual([
      "pending",
      3
    ])
  })

  test("when the outer timeout cuts the inner's retries", function* () {
    const [outer, inner] = [yield* make("outer", { timeout: 450 }), yield* make("inner", { timeout: 100 })]
    const peer = dependency(Effect.never)
    expect([(yield* finish(outer.protect(inner.protect(peer.call)))).result, peer.starts.length]).toEqual([
      "TimedOut",
      3
    ])
  })

  test("when the work between them wraps the error in one of its own", function* () {
    const [outer, inner] = [yield* make("outer"), yield* make("inner")]
    const peer = dependency(boom)
    yield* finish(
      outer.protect(Effect.catch(inner.protect(peer.call), (cause) => Effect.fail(new Error("mine", { cause }))))
    )
    expect(peer.starts).toHaveLength(3)
  })

  test("but an inner call that succeeded, or whose failure was handled, leaves the outer its own", function* () {
    const [outer, inner] = [yield* make("outer"), yield* make("inner")]
    for (const first of [inner.protect(dependency(boom, ok).call), Effect.ignore(inner.protect(boom))]) {
      expect((yield* finish(outer.protect(Effect.andThen(first, dependency(boom, ok).call)))).result).toBe("ok")
    }
  })
})

describe("a write whose last step was never sent", () => {
  const unsent = Effect.fail(Object.assign(new Error("refused"), { _tag: "Unsent" }))
  const classify = (exit) => (H.summary(exit) === "Unsent" ? "unsent" : undefined)
  const attemptsAfter = Effect.fnUntraced(function* (idempotent: boolean, step) {
    const outer = yield* Policy.make({ name: "outer", idempotent: false, retry: {}, classify })
    const inner = yield* Policy.make({ name: "inner", idempotent, classify })
    const peer = dependency(step)
    yield* finish(outer.protect(Effect.all([inner.protect(peer.call), delayed(10, unsent)], { concurrency: 2 })))
    return peer.starts.length
  })

  test("is not repeated if another protected write in it may have taken effect", function* () {
    expect([yield* attemptsAfter(false, ok), yield* attemptsAfter(false, Effect.never)]).toEqual([1, 1])
  })

  test("is repeated if its other calls were idempotent, or not sent either", function* () {
    expect([yield* attemptsAfter(true, ok), yield* attemptsAfter(false, unsent)]).toEqual([3, 3])
  })
})
