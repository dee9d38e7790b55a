import { describe, expect } from "@effect/vitest"
import { Duration, Effect, Fiber } from "effect"
import { Deadline, Fallback, Policy, Timeout } from "effect-resilience"
import * as H from "../support/harness.ts"

const { delayed, dependency, finish, ok, start, test } = H

const remaining = Effect.map(Deadline.remaining, Duration.toMillis)

describe("within", () => {
  test("interrupts the work when the time is up", function* () {
    const peer = dependency(Effect.never)
    expect((yield* finish(Deadline.within(peer.call, "2 seconds"))).ended).toEqual(["DeadlineExceeded", 2_000])
    expect(peer.interruptions).toEqual([2_000])
  })

  test("nested, it only shortens, and the outer one holds again afterwards", function* () {
    const readings = Effect.all([
      Deadline.within(remaining, 9_000),
      Deadline.within(remaining, 300),
      Deadline.within(remaining, "Infinity"),
      delayed(100, remaining)
    ])
    expect((yield* finish(Deadline.within(readings, 1_000))).result).toEqual([1_000, 300, 1_000, 900])
    expect(yield* remaining).toBe(Infinity)
  })

  test("child fibers inherit it", function* () {
    const child = Effect.flatMap(Effect.forkChild(delayed(250, remaining)), Fiber.join)
    expect((yield* finish(Deadline.within(child, 1_000))).result).toBe(750)
  })

  test("with no time left the work does not start", function* () {
    const peer = dependency(ok)
    for (const time of [0, -5]) expect(yield* H.resultOf(Deadline.within(peer.call, time))).toBe("DeadlineExceeded")
    expect(peer.starts).toEqual([])
  })

  test("a duration that is not one is a defect", function* () {
    for (const wrong of [Number.NaN, "soon", { second: 2 }, undefined]) {
      expect(yield* H.resultOf(Deadline.within(wrong as never)(ok))).toBe("defect")
    }
  })
})

describe("in a policy", () => {
  test("it bounds all attempts together, and each sees the nearer of it and the timeout", function* () {
    const retry = { backoff: H.fixed(100) }
    const policy = yield* Policy.make({ name: "p", idempotent: true, deadline: 1_200, timeout: 800, retry })
    const seen: Array<number> = []
    const work = Effect.flatMap(remaining, (left) => Effect.andThen(Effect.succeed(seen.push(left)), Effect.never))
    expect([(yield* finish(policy.protect(work))).ended, seen]).toEqual([
      ["DeadlineExceeded", 1_200],
      [800, 300]
    ])
  })

  test("a deadline ends with its work, and does not bind what was forked and left behind", function* () {
    const policy = yield* Policy.make({ name: "p", timeout: false })
    const [early, late] = [dependency(delayed(1_500, ok)), dependency(ok)]
    const forks = [policy.protect(early.call), delayed(2_000, policy.protect(late.call))]
    const fibers = yield* Deadline.within(
      Effect.forEach(forks, (fork) => Effect.forkDetach(H.resultOf(fork))),
      1_000
    )
    yield* H.advance(2_000)
    expect(yield* Effect.forEach(fibers, Fiber.join)).toEqual(["ok", "ok"])
  })

  test("a detached job outlives the deadline of its request", function* () {
    const policy = yield* Policy.make({ name: "p", timeout: false })
    const job = Deadline.detached(policy.protect(delayed(5_000, remaining)))
    const fiber = yield* Deadline.within(Effect.forkDetach(job), 1_000)
    expect((yield* finish(Fiber.join(fiber))).ended).toEqual([Infinity, 5_000])
  })
})

describe("reserve", () => {
  test("holds time back for a fallback, from a deadline or a timeout", function* () {
    const work = Effect.never.pipe(Deadline.reserve(200), Fallback.protect(Fallback.orElse(() => remaining)))
    const calls = [yield* start(Deadline.within(work, 1_000)), yield* finish(Timeout.after(work, 1_000))]
    expect(calls.flatMap(({ ended }) => ended)).toEqual([200, 800, 200, 800])
  })

  test("does nothing with no limit around it, and skips the work if less is left", function* () {
    expect(yield* Deadline.reserve(remaining, 200)).toBe(Infinity)
    expect(yield* H.resultOf(Deadline.within(Deadline.reserve(ok, 200), 150))).toBe("DeadlineExceeded")
  })
})

describe("shield", () => {
  const commit = Deadline.shield(delayed(400, ok))

  test("work that succeeds while being stopped returns its value, through every limit around it", function* () {
    const policy = yield* Policy.make({ name: "p", timeout: 100, idempotent: true, retry: {} })
    const peer = dependency(commit)
    const call = yield* finish(peer.call.pipe(policy.protect, Timeout.after(200), Deadline.within(300)))
    expect([call.ended, peer.starts]).toEqual([["ok", 400], [0]])
  })

  test("the timeout fires once the step is over, if the work has more to wait for", function* () {
    expect((yield* finish(Timeout.after(Effect.andThen(commit, Effect.never), 100))).ended).toEqual(["TimedOut", 400])
  })

  test("a caller who leaves does not cut the step", function* () {
    const peer = dependency(delayed(400, ok))
    const call = yield* start(Timeout.after(Deadline.shield(peer.call), 1_000))
    yield* finish(call.interrupt)
    expect([call.ended?.[1], peer.interruptions]).toEqual([400, []])
  })

  test("no further shielded step starts once the time is up", function* () {
    const batch = Effect.forEach(H.range(50), () => commit, { discard: true })
    const calls = [
      yield* start(Timeout.after(batch, 1_000)),
      yield* finish(batch.pipe(Timeout.after(50_000), Deadline.within(1_000)))
    ]
    expect(calls.flatMap(({ ended }) => ended)).toEqual(["TimedOut", 1_200, "DeadlineExceeded", 1_200])
  })

  test("a timeout inside the step still works", function* () {
    const step = Deadline.shield(Timeout.after(Effect.never, 500))
    expect((yield* finish(Deadline.within(step, 100))).ended).toEqual(["TimedOut", 500])
  })
})
