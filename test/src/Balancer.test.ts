import { describe, expect, expectTypeOf } from "@effect/vitest"
import { Clock, Effect, type Exit, Logger, Queue, Stream } from "effect"
import { Adapter, Pattern } from "../../src/extend/index.ts"
import {
  Balancer,
  type CircuitOpen,
  type DeadlineExceeded,
  NoTargets,
  Policy,
  ResilientStream
} from "../../src/index.ts"
import { TestPolicy } from "../../src/testing/index.ts"
import {
  advance,
  Boom,
  boom,
  finish,
  fixed,
  offer,
  range,
  reload,
  resultOf,
  resultsOf,
  settle,
  simulated,
  start,
  startMany,
  summary,
  tally,
  test
} from "../support/harness.ts"

const name = "replicas"
const abc = ["a", "b", "c"]
const reads = { name, idempotent: true, retry: { backoff: fixed(0) } } as const
const exhausted = Effect.fail({ _tag: "NoCredit", status: 429, code: "insufficient_quota" })

/** Each target answers with its name after 10 ms, unless `trouble` has something else for it. */
const replicas = (trouble: Record<string, Effect.Effect<unknown, unknown> | undefined> = {}) => {
  const sent: Array<{ readonly target: string; readonly at: number }> = []
  const work = (target: string) =>
    Effect.flatMap(Clock.currentTimeMillis, (at) => {
      sent.push({ target, at })
      return trouble[target] ?? Effect.delay(Effect.succeed(target), 10)
    })
  return {
    trouble,
    work,
    sent,
    timesOf: (wanted: string) => sent.flatMap(({ target, at }) => (target === wanted ? at : []))
  }
}

const targetsOf = (balancer: Balancer.Balancer<unknown, unknown>) =>
  Effect.map(balancer.snapshot, (snapshot) =>
    Object.fromEntries(snapshot.balancer.targets.map((one) => [one.label, one]))
  )

const listsFrom = Effect.map(Queue.unbounded<ReadonlyArray<string>>(), (queue) => ({
  targets: Stream.fromQueue(queue),
  give: (...list: Array<string>) => Effect.andThen(Queue.offer(queue, list), settle)
}))

describe("an attempt's target", () => {
  test("reaches a call, an adapter, a stream and a policy inside", function* () {
    const balancer = yield* Balancer.make({ name, targets: [{ id: 1 }], label: ({ id }) => `node ${id}` })
    const inner = yield* Balancer.make({ name: "inner", targets: ["other"] })
    expect(yield* balancer.call(({ id }) => Effect.succeed(id))).toBe(1)
    expect(balancer.targetOf(yield* Adapter.run(balancer, Effect.succeed))).toEqual({ id: 1 })
    const stream = ResilientStream.protect(Stream.fromEffect(balancer.target), balancer)
    expect(yield* Stream.runCollect(stream)).toEqual([{ id: 1 }])
    expect(yield* balancer.protect(inner.protect(balancer.target))).toEqual({ id: 1 })
    expect(yield* targetsOf(balancer)).toMatchObject({ "node 1": { attempts: 4, inFlight: 0 } })
    expect(yield* resultOf(balancer.target)).toBe("defect")
  })

  test("is typed, as are the errors, through a service and a fallback", function* () {
    class Ports extends Balancer.Service<Ports>()(name, { targets: [80], timeout: false, circuitBreaker: {} }) {}
    const call = Ports.call(Effect.succeed)
    expectTypeOf(call).toEqualTypeOf<Effect.Effect<number, DeadlineExceeded | CircuitOpen | NoTargets, Ports>>()
    expect(yield* Effect.provide(call, Ports.layer)).toBe(80)
    class Empty extends Balancer.Service<Empty>()(name, Effect.succeed({ targets: [] as Array<number> })) {}
    const rescued = Empty.callWith({ fallback: (error) => Effect.succeed(error) })(Effect.succeed)
    expect(yield* Effect.provide(rescued, Empty.layer)).toBeInstanceOf(NoTargets)
    // @ts-expect-error: a retry needs `idempotent`
    Balancer.make({ name, targets: abc, retry: {} })
    // @ts-expect-error: misspelt
    Balancer.make({ name, targets: abc, balancer: { ejectfor: 1 } })
  })

  test("is the first of the list, or the one given, under a test's pass-through", function* () {
    class Listed extends Balancer.Service<Listed>()(name, { targets: abc }) {}
    class Found extends Balancer.Service<Found>()(name, { targets: Stream.make(abc) }) {}
    expect(yield* Effect.provide(Listed.call(Effect.succeed), TestPolicy.passThrough(Listed))).toBe("a")
    expect(yield* Effect.provide(Found.call(Effect.succeed), TestPolicy.passThrough(Found, { target: "z" }))).toBe("z")
    expect(yield* resultOf(Effect.provide(Found.target, TestPolicy.passThrough(Found)))).toBe("defect")
  })
})

describe("bad options", () => {
  test("are named, without a value that may hold a credential", function* () {
    const error = yield* Effect.flip(
      Balancer.make({ name, targets: "http://me:hunter2@a" as never, label: 1 as never })
    )
    expect(error.problems.map(({ option }) => option)).toEqual(["targets", "label"])
    expect(error.message).not.toContain("hunter2")
    const other = yield* Effect.flip(Balancer.make({ name, targets: abc, balancer: { ejectFor: 0 } }))
    expect(other.problems).toMatchObject([{ option: "balancer.ejectFor" }])
  })
})

describe("picking", () => {
  simulated("spreads calls over equal targets, even one at a time", function* () {
    const balancer = yield* Balancer.make({ name, targets: abc })
    const shares = tally(yield* resultsOf(600, balancer.call(replicas().work)))
    for (const target of abc) expect(shares[target]).toBeGreaterThan(150)
  })

  simulated("soon forgives a slow first call", function* () {
    const balancer = yield* Balancer.make({ name, targets: abc })
    const { work, timesOf } = replicas()
    const cold = (target: string) => Effect.delay(work(target), target === "a" && timesOf("a").length === 0 ? 200 : 0)
    expect(tally(yield* resultsOf(200, balancer.call(cold))).a).toBeGreaterThan(35)
  })

  simulated("gives a new target its share of a heavy load", function* () {
    const { targets, give } = yield* listsFrom
    const balancer = yield* Balancer.make({ name, targets })
    const call = balancer.call((target) => Effect.delay(Effect.succeed(target), 100))
    yield* give("a", "b")
    yield* offer(1, 500, call)
    yield* give(...abc)
    expect(tally((yield* offer(1, 2500, call)).slice(1500)).c).toBeGreaterThan(250)
  })

  simulated("sends each retry to a target that the call has not tried", function* () {
    const balancer = yield* Balancer.make({ ...reads, targets: abc, budget: false })
    for (const _ of range(50)) {
      const { work, sent } = replicas({ a: boom, b: boom, c: boom })
      expect(yield* resultOf(balancer.call(work))).toBe("Boom")
      expect(sent.map(({ target }) => target).sort()).toEqual(abc)
    }
  })

  simulated("sends the retry of an unwanted success elsewhere too", function* () {
    const retry = { ...reads.retry, when: (exit: Exit.Exit<unknown, unknown>) => summary(exit) === "a" }
    const balancer = yield* Balancer.make({
      ...reads,
      retry: { ...retry, maxAttempts: 2 },
      targets: ["a", "b"],
      budget: false
    })
    expect(tally(yield* resultsOf(50, balancer.call(Effect.succeed)))).toEqual({ b: 50 })
  })

  simulated("retries a lone target, and never ejects it", function* () {
    const balancer = yield* Balancer.make({ ...reads, targets: ["a"], budget: false })
    yield* resultsOf(
      20,
      balancer.call(() => boom)
    )
    yield* resultsOf(
      2,
      balancer.call(() => exhausted)
    )
    expect(yield* targetsOf(balancer)).toMatchObject({ a: { state: "Active", attempts: 62 } })
  })

  test("sends each hedge to another target, but to no standby", function* () {
    const hedge = { after: 50, maxHedges: 2 }
    const balancer = yield* Balancer.make({ name, idempotent: true, hedge, targets: ["a", "b"], standby: ["c"] })
    const { work, sent } = replicas({ a: Effect.never, b: Effect.never })
    yield* start(balancer.call(work))
    yield* advance(200)
    expect(sent).toHaveLength(3)
    expect(
      sent
        .slice(0, 2)
        .map(({ target }) => target)
        .sort()
    ).toEqual(["a", "b"])
    expect(sent[2]?.target).not.toBe("c")
  })

  test("pays for no hedge while the targets are full", function* () {
    const options = { name, idempotent: true, hedge: { after: 50 }, bulkhead: { maxConcurrent: 1 } }
    const balancer = yield* Balancer.make({ ...options, targets: abc })
    yield* startMany(
      3,
      balancer.call(() => Effect.never)
    )
    yield* advance(100)
    expect(yield* balancer.snapshot).toMatchObject({ hedge: { sent: 0, skipped: 3 }, budget: 10 })
  })

  test("counts a stream until it ends, and resumes one that broke at another target", function* () {
    const balancer = yield* Balancer.make({ ...reads, targets: ["a", "b"] })
    const from = (rest: Stream.Stream<never, Boom>) => Stream.concat(Stream.fromEffect(balancer.target), rest)
    const seen: Array<string> = []
    const stream = ResilientStream.protect(from(Stream.fail(new Boom({}))), balancer, {
      resume: () => from(Stream.never)
    })
    const reader = yield* start(Stream.runForEach(stream, (target) => Effect.sync(() => seen.push(target))))
    yield* advance(1)
    const [first = "", second = ""] = seen
    expect(yield* targetsOf(balancer)).toMatchObject({
      [first]: { failures: 1, inFlight: 0 },
      [second]: { inFlight: 1 }
    })
    yield* reader.interrupt
    expect(yield* targetsOf(balancer)).toMatchObject({ [second]: { failures: 0, inFlight: 0 } })
  })
})

describe("the other patterns", () => {
  for (const order of ["retry-inside", "retry-outside"] as const) {
    simulated(`have a breaker for each target under ${order}, whatever the caller's key`, function* () {
      const circuitBreaker = { window: { consecutive: 2 } }
      const balancer = yield* Balancer.make({ ...reads, order, circuitBreaker, targets: abc })
      const { work, timesOf } = replicas({ a: boom })
      const results = yield* Effect.forEach(range(40), (key) => resultOf(balancer.callWith({ key: `${key}` })(work)))
      expect(Object.keys(tally(results)).sort()).toEqual(["b", "c"])
      expect(timesOf("a")).toHaveLength(2)
      expect(yield* balancer.circuitBreaker.forKey("a").state).toBe("Open")
    })
  }

  test("pass a write over targets that refuse, with no attempt and no budget", function* () {
    const options = { ...reads, idempotent: false, circuitBreaker: {}, bulkhead: { maxConcurrent: 2 } }
    const balancer = yield* Balancer.make({ ...options, targets: abc })
    yield* balancer.circuitBreaker.forKey("a").forceOpen
    const { work, sent } = replicas({ b: Effect.never, c: Effect.never })
    const calls = yield* startMany(5, balancer.call(work))
    expect(tally(sent.map(({ target }) => target))).toEqual({ b: 2, c: 2 })
    expect(calls.map(({ result }) => result).slice(0, 4)).toEqual(range(4).map(() => "pending"))
    expect(["BulkheadFull", "CircuitOpen"]).toContain(calls[4]?.result)
    expect(yield* balancer.snapshot).toMatchObject({ retry: { retries: 0 }, budget: 10 })
  })

  test("keep a call in one target's queue at most", function* () {
    const balancer = yield* Balancer.make({ name, targets: abc, bulkhead: { maxConcurrent: 1, maxWait: 100 } })
    yield* startMany(
      3,
      balancer.call(() => Effect.never)
    )
    expect((yield* finish(balancer.call(Effect.succeed))).ended).toEqual(["BulkheadFull", 100])
  })

  test("have one rate limit for the whole, by the caller's key", function* () {
    const balancer = yield* Balancer.make({ name, targets: abc, rateLimit: { limit: 2, per: "1 minute" } })
    const call = (key: string) => balancer.callWith({ key })(() => Effect.succeed("ok"))
    expect(yield* resultsOf(3, call("x"))).toEqual(["ok", "ok", "RateLimited"])
    expect(yield* call("y")).toBe("ok")
    expect((yield* balancer.snapshot).rateLimit?.refused).toBe(1)
  })

  simulated("have one retry budget for the whole", function* () {
    const balancer = yield* Balancer.make({ ...reads, targets: abc, budget: { ratio: 0, reserve: 4 } })
    yield* resultsOf(
      20,
      balancer.call(() => boom)
    )
    expect((yield* balancer.snapshot).retry?.retries).toBe(4)
  })
})

describe("an outlier", () => {
  simulated("is ejected for growing spells, probed, and brought back slowly", function* () {
    const balancer = yield* Balancer.make({ ...reads, targets: abc })
    const { work, trouble, timesOf } = replicas({ a: boom })
    expect(tally(yield* offer(20, 68_000, balancer.call(work))).Boom).toBeUndefined()
    expect(yield* targetsOf(balancer)).toMatchObject({ a: { state: "Ejected", ejections: 1 } })
    const [first = 0, second = 0, third = 0] = timesOf("a").filter((at) => at > 3000)
    expect([(second - first) / 10_000, (third - second) / 20_000]).toEqual([
      expect.closeTo(1, 0.3),
      expect.closeTo(1, 0.3)
    ])
    expect(second - first).not.toBe(10_000)
    trouble.a = undefined
    const healedAt = yield* Clock.currentTimeMillis
    yield* offer(20, 50_000, balancer.call(work))
    const [probedAt = 0, ...later] = timesOf("a").filter((at) => at >= healedAt)
    const during = (from: number) => later.filter((at) => at >= probedAt + from && at < probedAt + from + 3000).length
    expect(during(0)).toBeLessThan(during(10_000) * 0.6)
    expect(during(10_000)).toBeGreaterThan(35)
  })

  simulated("is none when all fail alike, and each recovers at once", function* () {
    const balancer = yield* Balancer.make({ ...reads, targets: abc })
    const { work, trouble } = replicas()
    yield* offer(5, 1000, balancer.call(work))
    for (const target of abc) trouble[target] = Effect.delay(boom, 10)
    yield* offer(5, 2000, balancer.call(work))
    for (const target of abc) trouble[target] = undefined
    const shares = tally(yield* offer(5, 2000, balancer.call(work)))
    for (const target of abc) expect(shares[target]).toBeGreaterThan(80)
    expect(Object.values(yield* targetsOf(balancer))).toMatchObject(abc.map(() => ({ ejections: 0 })))
  })

  simulated("is the last resort when the rest fail, and follows reloaded settings", function* () {
    const balancer = yield* Balancer.make({ ...reads, targets: ["a", "b"] })
    yield* reload(balancer, { balancer: { ejectFor: "1 hour" } })
    const { work, trouble, timesOf } = replicas({ a: boom })
    yield* offer(100, 30_000, balancer.call(work))
    expect(timesOf("a")).toHaveLength(3)
    Object.assign(trouble, { a: undefined, b: boom })
    expect(tally((yield* offer(100, 3000, balancer.call(work))).slice(5))).toEqual({ a: 25 })
  })
})

describe("a standby", () => {
  for (const [what, failure] of Object.entries({ fail: boom, hang: Effect.never, "are exhausted": exhausted })) {
    simulated(`takes calls only while the others ${what}, and gives them back`, function* () {
      const balancer = yield* Balancer.make({ ...reads, timeout: 100, targets: ["a", "b"], standby: ["c"] })
      const { work, trouble, timesOf } = replicas()
      yield* offer(50, 2000, balancer.call(work))
      expect(timesOf("c")).toEqual([])
      Object.assign(trouble, { a: failure, b: failure })
      expect(tally(yield* offer(50, 10_000, balancer.call(work)))).toEqual({ c: 200 })
      Object.assign(trouble, { a: undefined, b: undefined })
      expect(tally((yield* offer(50, 40_000, balancer.call(work))).slice(-100)).c).toBeUndefined()
    })
  }

  test("takes the next write, but not the one that met the exhausted quota", function* () {
    const balancer = yield* Balancer.make({ name, targets: ["a"], standby: ["b"] })
    const call = balancer.call((target) => (target === "a" ? exhausted : Effect.succeed(target)))
    expect(yield* resultsOf(3, call)).toEqual(["NoCredit", "b", "b"])
  })

  test("takes what the others have no room for", function* () {
    const balancer = yield* Balancer.make({ name, targets: ["a"], standby: ["b"], bulkhead: { maxConcurrent: 1 } })
    const busy = yield* start(balancer.call(() => Effect.never))
    expect(yield* balancer.call(Effect.succeed)).toBe("b")
    yield* busy.interrupt
    expect(yield* balancer.call(Effect.succeed)).toBe("a")
  })

  simulated("gets no probe once the others are back", function* () {
    const balancer = yield* Balancer.make({ ...reads, targets: ["a"], standby: ["b"], bulkhead: { maxConcurrent: 1 } })
    const { work, timesOf } = replicas({ b: exhausted })
    yield* offer(6, 12, balancer.call(work))
    expect(yield* targetsOf(balancer)).toMatchObject({ b: { state: "Ejected" } })
    yield* offer(100, 20_000, balancer.call(work))
    expect(timesOf("b")).toHaveLength(1)
  })
})

describe("a stream of lists", () => {
  test("is waited for until its first list, for as long as the timeout", function* () {
    const { targets, give } = yield* listsFrom
    const balancer = yield* Balancer.make({ name, targets, timeout: 500 })
    expect((yield* finish(balancer.call(Effect.succeed))).ended).toEqual(["NoTargets", 500])
    const waiting = yield* start(balancer.call(Effect.succeed))
    yield* give("a")
    expect(waiting.result).toBe("a")
    yield* give()
    expect(yield* resultOf(balancer.call(Effect.succeed))).toBe("NoTargets")
  })

  test("keeps the state of targets that stay, and drops that of the rest once their attempts end", function* () {
    const { targets, give } = yield* listsFrom
    const forgotten: Array<string> = []
    const own = Pattern.guard({
      name: "own",
      make: () => ({ enter: () => undefined, forget: (key) => void forgotten.push(key) })
    })
    const balancer = yield* Balancer.make({ ...Policy.adaptive, name, idempotent: false, targets, patterns: [own()] })
    yield* give("a")
    const running = yield* start(balancer.call(() => Effect.never))
    yield* give("b")
    yield* balancer.call(Effect.succeed)
    expect(forgotten).toEqual([])
    yield* running.interrupt
    expect(forgotten).toEqual(["a"])
    yield* balancer.circuitBreaker.forKey("b").forceOpen
    for (const index of range(50)) yield* Effect.andThen(give("b", `c${index}`), balancer.call(Effect.succeed))
    expect(Object.values(yield* targetsOf(balancer))).toMatchObject([{ label: "b", attempts: 1 }, { label: "c49" }])
    expect((yield* balancer.snapshot).bulkhead?.keys).toBe(2)
    yield* Effect.andThen(give(), give("b"))
    expect(yield* balancer.call(Effect.succeed)).toBe("b")
  })

  test("moves a queued call off a target that has left", function* () {
    const { targets, give } = yield* listsFrom
    const balancer = yield* Balancer.make({ name, targets, bulkhead: { maxConcurrent: 1, maxWait: 1000 } })
    yield* give("a")
    const [, queued] = yield* startMany(2, balancer.call(replicas().work))
    yield* Effect.andThen(give("b"), advance(10))
    yield* advance(10)
    expect(queued?.result).toBe("b")
  })

  test("that fails keeps its last list, is logged once with no secret, and is run again", function* () {
    const logged: Array<string> = []
    const logger = Logger.map(Logger.formatSimple, (line) => logged.push(line))
    const broken = Stream.fail(new Error("http://me:hunter2@registry is down"))
    const runs = [Stream.concat(Stream.make(["a"]), broken), Stream.make("b" as never), Stream.make(["c"])]
    const targets = Stream.suspend((): Stream.Stream<Array<string>, Error> => runs.shift() ?? Stream.empty)
    const balancer = yield* Effect.provide(Balancer.make({ name, targets }), Logger.layer([logger]))
    yield* advance(2000)
    expect(yield* balancer.call(Effect.succeed)).toBe("a")
    yield* advance(1000)
    expect(yield* balancer.call(Effect.succeed)).toBe("c")
    expect(logged).toEqual([expect.stringContaining("`targets` failed")])
    expect(logged[0]).not.toContain("hunter2")
  })
})
