import { describe, expect } from "@effect/vitest"
import { Data, Effect, Exit, Logger, Stream } from "effect"
import { Deadline, Policy, ResilientStream } from "effect-resilience"
import { Adapter, Options, Pattern } from "effect-resilience/extend"
import * as H from "../../support/harness.ts"

const { boom, delayed, dependency, finish, ok, resultOf, start, test } = H

class Closed extends Data.TaggedError("Closed") {}

const guard = (enter, position?) => Pattern.guard({ name: "mine", position, make: () => ({ enter }) })()
const driver = (role) => Pattern.driver({ name: "mine", make: () => role })()
const quietly = Effect.provide(Logger.layer([]))

/** A guard that records how each call that it admitted left. */
const recording = (position?: number) => {
  const left: Array<unknown> = []
  const leave = ({ started, exit }) => void left.push([started, H.summary(exit)])
  return { left, pattern: guard(() => ({ leave }), position) }
}

describe("a guard", () => {
  test("leaves exactly once, however the call ends", function* () {
    const { left, pattern } = recording()
    const policy = yield* Policy.make({ name: "p", timeout: 100, bulkhead: { maxConcurrent: 1 }, patterns: [pattern] })
    for (const work of [ok, boom, Effect.die("bug"), Effect.never]) yield* finish(policy.protect(work))
    const running = yield* start(policy.protect(Effect.never))
    yield* finish(policy.protect(ok).pipe(Effect.timeout(0)))
    expect(left.slice(0, 4)).toEqual(["ok", "Boom", "defect", "TimedOut"].map((result) => [true, result]))
    expect(running.result).toBe("TimedOut")

    left.length = 0
    const interrupted = yield* start(policy.protect(Effect.never))
    yield* resultOf(policy.protect(ok))
    yield* interrupted.interrupt
    expect(left).toEqual([
      [false, "BulkheadFull"],
      [true, "interrupted"]
    ])
  })

  test("runs for each attempt, or once for the call", function* () {
    for (const [position, times] of [
      [undefined, 3],
      [Pattern.Position.call, 1]
    ]) {
      const { left, pattern } = recording(position)
      const policy = yield* Policy.make({ name: "p", idempotent: true, retry: {}, patterns: [pattern] })
      yield* finish(policy.protect(boom))
      expect(left).toHaveLength(times as number)
    }
  })

  test("has its refusal reported, and neither retried nor counted against the dependency", function* () {
    const patterns = [guard(() => Pattern.refuse(new Closed()))]
    const policy = yield* Policy.make({ name: "p", idempotent: true, retry: {}, circuitBreaker: {}, patterns })
    const events = yield* H.record(policy.events)
    const peer = dependency(ok)
    expect(H.tally(yield* H.resultsOf(20, policy.protect(peer.call)))).toEqual({ Closed: 20 })
    yield* H.settle
    expect([peer.starts, yield* policy.circuitBreaker.state]).toEqual([[], "Closed"])
    expect(events.filter(({ _tag }) => _tag === "Custom")).toHaveLength(20)
  })

  test("delays a call until it is ready, or until the deadline", function* () {
    const policy = yield* Policy.make({ name: "p", patterns: [guard(() => ({ ready: Effect.sleep(500) }))] })
    expect((yield* finish(policy.protect(ok))).ended).toEqual(["ok", 500])
    expect((yield* finish(Deadline.within(policy.protect(ok), 200))).ended).toEqual(["DeadlineExceeded", 60_200])
  })

  test("that throws on entering is the call's defect, and the guards around it get their permits back", function* () {
    const faulty = guard(() => {
      throw new Error("bug")
    }, Pattern.Position.work)
    const policy = yield* Policy.make({ name: "p", bulkhead: {}, patterns: [faulty] })
    expect(yield* resultOf(policy.protect(ok))).toBe("defect")
    expect((yield* policy.snapshot).bulkhead?.inFlight).toBe(0)
  })

  test("that throws on leaving does not cost the caller the result", function* () {
    const leave = () => {
      throw new Error("bug")
    }
    const faulty = guard(() => ({ leave }), Pattern.Position.work)
    const policy = yield* Policy.make({ name: "p", bulkhead: {}, patterns: [faulty] })
    expect(yield* quietly(policy.protect(ok))).toBe("ok")
    expect((yield* policy.snapshot).bulkhead?.inFlight).toBe(0)
  })

  test("stays entered for as long as a stream runs", function* () {
    const { left, pattern } = recording()
    const policy = yield* Policy.make({ name: "p", patterns: [pattern] })
    const stream = Stream.concat(Stream.make(1), Stream.fromEffect(delayed(500, boom)))
    yield* start(Stream.runDrain(ResilientStream.protect(stream, policy)))
    expect(left).toEqual([])
    yield* H.advance(500)
    expect(left).toEqual([[true, "Boom"]])
    expect((yield* policy.snapshot).attempts).toMatchObject({ successful: 0, failed: 1 })
  })
})

describe("a driver", () => {
  test("gets attempts that are lazy, and can be run again", function* () {
    const twice = (call, next) => {
      const attempt = next(call)
      next(call)
      return Effect.andThen(attempt, attempt)
    }
    const policy = yield* Policy.make({
      name: "p",
      idempotent: true,
      bulkhead: { maxConcurrent: 1 },
      patterns: [driver({ run: twice })]
    })
    const peer = dependency(boom, ok)
    expect([yield* policy.protect(peer.call), peer.starts.length]).toEqual(["ok", 2])
  })

  test("cannot repeat a write, one after another or side by side, unless it took no effect", function* () {
    const run = (call, next) => Effect.andThen(Effect.all([next(call), next(call)], { concurrency: 2 }), next(call))
    const classify = (exit) => (H.summary(exit) === "NotFound" ? "unsent" : undefined)
    const policy = yield* Policy.make({ name: "p", idempotent: false, classify, patterns: [driver({ run })] })
    const peer = dependency(delayed(10, H.notFound), delayed(10, boom), ok)
    expect([(yield* finish(policy.protect(peer.call))).result, peer.starts]).toEqual(["Boom", [0, 10]])
  })

  test("picks the state of the patterns further in", function* () {
    let key = "a"
    const patterns = [driver({ run: (call, next) => next(call, { key }) })]
    const policy = yield* Policy.make({ name: "p", idempotent: true, bulkhead: { maxConcurrent: 1 }, patterns })
    yield* start(policy.protect(Effect.never))
    expect(yield* resultOf(policy.protect(ok))).toBe("BulkheadFull")
    key = "b"
    expect(yield* resultOf(policy.protect(ok))).toBe("ok")
  })

  test("cannot end in a refusal once an attempt has started", function* () {
    const run = (call, next) => Effect.as(next(call), Pattern.refuse(new Closed()))
    const policy = yield* Policy.make({ name: "p", idempotent: true, patterns: [driver({ run })] })
    expect(yield* resultOf(policy.protect(boom))).toBe("Boom")
  })

  test("has the attempts that it sets aside closed for it", function* () {
    const run = (call, next) => Effect.andThen(next(call), next(call))
    const policy = yield* Policy.make({ name: "p", idempotent: true, bulkhead: {}, patterns: [driver({ run })] })
    const holds: Array<Adapter.Hold> = []
    yield* Adapter.run(policy, (attempt) => Effect.sync(() => holds.push(attempt.hold())))
    expect(holds.map(({ closed }) => closed)).toEqual([true, false])
    expect((yield* policy.snapshot).bulkhead?.inFlight).toBe(1)
  })

  test("that ends with anything but a result is the call's defect", function* () {
    const policy = yield* Policy.make({ name: "p", idempotent: true, patterns: [driver({ run: () => ok })] })
    expect(yield* resultOf(policy.protect(ok))).toBe("defect")
  })
})

describe("a pattern's declaration", () => {
  const sized = Pattern.guard({
    name: "sized",
    options: { size: Options.withDefault(Options.whole(1), 5) },
    make: (self) => ({ enter: () => undefined, snapshot: () => self.settings.size })
  })
  const problemsOf = (options) => Effect.map(Effect.flip(Policy.make({ name: "p", ...options })), String)

  test("gives it defaults, a snapshot and live tuning", function* () {
    const policy = yield* Policy.make({ name: "p", patterns: [sized()] })
    expect((yield* policy.snapshot).sized).toBe(5)
    yield* H.reload(policy, { sized: { size: "7" } })
    expect((yield* policy.snapshot).sized).toBe(7)
  })

  test("is checked with the policy's options", function* () {
    expect(yield* problemsOf({ patterns: [sized({ size: 0 })] })).toContain("sized.size is 0")
    expect(yield* problemsOf({ patterns: [sized(), sized()] })).toContain("sized")
    expect(yield* problemsOf({ patterns: [sized] })).toContain("patterns")
    const repeating = Pattern.driver({ name: "again", repeats: true, make: () => ({ run: () => undefined }) })
    expect(yield* problemsOf({ patterns: [repeating()] })).toContain("idempotent")
  })
})

test("an adapter refuses a copy of a policy whose `protect` it would bypass", function* () {
  const policy = yield* Policy.make({ name: "p" })
  const run = (copy) =>
    Effect.exit(Effect.suspend(() => Stream.runCollect(ResilientStream.protect(Stream.make(1), copy))))
  expect(yield* run({ ...policy })).toEqual(Exit.succeed([1]))
  expect(String(yield* run({ ...policy, protect: (effect) => effect }))).toContain("patterns")
})
