// The database keeps the time here, so these tests run on the live clock and wait for conditions.
import { expect, it } from "@effect/vitest"
import { Context, Data, Deferred, Duration, Effect, Exit, Fiber, Latch, Layer, Option, Schedule, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { Deadline, Policy } from "effect-resilience"
import { Correlation } from "effect-resilience/layers/http"
import { Outbox, OutboxStore } from "effect-resilience/layers/outbox"
import { vi } from "vitest"
import type { Meter } from "../../../layers/outbox/Meter.ts"
import { Rows } from "../../../layers/outbox/Rows.ts"
import { CurrentRegistry, Registry } from "../../../src/internal/Registry.ts"
import { describeDatabases } from "../../support/databases.ts"
import { silently, storedSample } from "../http/idempotency/harness.ts"
import { eventually, ids, testsOn } from "./support.ts"

class Down extends Data.TaggedError("Down")<{ readonly message: string; readonly retryAfter?: Duration.Duration }> {}
class NoSuchCase extends Data.TaggedError("NoSuchCase") {}

const down = Effect.fail(new Down({ message: "no route\0" }))
const Notice = Schema.Struct({ id: Schema.Int })
type Options = Partial<Outbox.Options<typeof Notice.Type, unknown, unknown, never, never>>

/** An outbox in front of a dependency whose `answer` the test sets. */
const setUp = Effect.fnUntraced(function* (policyOptions: Policy.Options = {}, options: Options = {}) {
  const dependency = {
    answer: (_id: number): Effect.Effect<unknown, unknown> => Effect.succeed("ok"),
    calls: [] as Array<{ id: number; key: string; at: number; correlationId: string | undefined }>
  }
  const policy = yield* Policy.make({ name: "risk", expected: ["NoSuchCase"], ...policyOptions, idempotent: true })
  const outbox = yield* Outbox.make({
    name: "notices",
    schema: Notice,
    policy,
    schedule: Schedule.spaced(0),
    deliver: ({ id }, { key }) =>
      Effect.flatMap(Correlation.Id, (correlationId) => {
        dependency.calls.push({ id, key, at: performance.now(), correlationId })
        return dependency.answer(id)
      }),
    ...options
  })
  const drained = eventually(outbox.stats, ({ depth }) => depth === 0)
  return {
    dependency,
    outbox,
    policy,
    drained,
    breaker: policy.circuitBreaker as NonNullable<typeof policy.circuitBreaker>
  }
})

const forcedOpen = { circuitBreaker: { initialState: "ForcedOpen" } } as const

describeDatabases("an outbox", (database, postgres) => {
  const test = testsOn(database)

  test("calls a healthy dependency at once, hands back its business errors, and stores nothing", function* () {
    const { dependency, outbox } = yield* setUp()
    expect(yield* outbox.send({ id: 1 }, { key: "k" })).toEqual({ _tag: "Delivered", key: "k", value: "ok" })
    dependency.answer = () => Effect.fail(new NoSuchCase())
    expect(yield* Effect.flip(outbox.send({ id: 2 }))).toBeInstanceOf(NoSuchCase)
    expect(yield* outbox.stats).toEqual({ depth: 0, deadLetters: 0, age: Duration.zero })
  })

  test("accepts a call that fails, and delivers it later with the same key and correlation id", function* () {
    const { dependency, outbox, policy, drained } = yield* setUp()
    dependency.answer = () => (dependency.calls.length < 3 ? down : Effect.void)
    const { _tag, key } = yield* outbox.send({ id: 1 }).pipe(Correlation.withId("request-1"))
    expect([_tag, (yield* drained).deadLetters]).toEqual(["Accepted", 0])
    expect(dependency.calls).toMatchObject(Array(3).fill({ id: 1, key, correlationId: "request-1" }))
    expect((yield* policy.snapshot).fallbacks).toBe(1)
  })

  test("delivers with the services that it was built with, and its sender's deadline and correlation id", function* () {
    const Account = Context.Reference("Account", { defaultValue: () => "none" })
    const { dependency, outbox } = yield* setUp({ timeout: "1 hour" }).pipe(
      Effect.provideService(Account, "the outbox's"),
      Correlation.withId("start-up"),
      Deadline.detached
    )
    dependency.answer = () => Effect.all([Account, Correlation.Id, Effect.map(Deadline.remaining, Duration.toMinutes)])
    const sent = yield* outbox
      .send({ id: 1 })
      .pipe(Effect.provideService(Account, "the caller's"), Correlation.withId("request"), Deadline.within("1 minute"))
    expect(sent).toMatchObject({ value: ["the outbox's", "request", expect.toSatisfy((minutes) => minutes <= 1)] })
  })

  test("takes no value for a delivery if the policy counts it as a failure", function* () {
    const classify = (exit: Exit.Exit<unknown, unknown>) =>
      Exit.isSuccess(exit) && exit.value === "busy" ? "overloaded" : undefined
    const { dependency, outbox, policy, drained } = yield* setUp({ classify })
    dependency.answer = () => Effect.succeed(dependency.calls.length < 3 ? "busy" : "ok")
    expect([(yield* outbox.send({ id: 1 }))._tag, (yield* policy.snapshot).fallbacks]).toEqual(["Accepted", 1])
    expect([(yield* drained).deadLetters, dependency.calls.length]).toEqual([0, 3])
  })

  test("judges a response from fetch by its status, and leaves its body readable", function* () {
    const { dependency, outbox, drained } = yield* setUp()
    const statuses = [503, 500, 200, 422, 200]
    dependency.answer = () => Effect.sync(() => new Response("body", { status: statuses.shift() ?? 500 }))
    expect([(yield* outbox.send({ id: 1 }))._tag, (yield* drained).deadLetters]).toEqual(["Accepted", 0])
    expect(yield* Effect.flip(outbox.send({ id: 2 }))).toMatchObject({ reason: { response: { status: 422 } } })
    const { value } = (yield* outbox.send({ id: 3 })) as Outbox.Delivered<Response>
    expect(yield* Effect.promise(() => value.text())).toBe("body")
  })

  test("accepts a call that times out, and delivers it outside its caller's deadline", function* () {
    const { dependency, outbox, drained } = yield* setUp({ timeout: 20 })
    dependency.answer = () => (dependency.calls.length === 1 ? Effect.never : Effect.void)
    expect((yield* Deadline.within(outbox.send({ id: 1 }), "20 seconds"))._tag).toBe("Accepted")
    expect([(yield* drained).deadLetters, dependency.calls.length]).toEqual([0, 2])
  })

  test("pauses while the breaker is open, shows its depth and age, and burns no attempts", function* () {
    const registry = new Registry()
    const { dependency, outbox, breaker, drained } = yield* setUp(forcedOpen, { maxAttempts: 1 }).pipe(
      Effect.provideService(CurrentRegistry, registry)
    )
    const meter = registry.members.find(({ kind }) => kind === "Outbox") as Meter
    yield* Effect.forEach(ids(5), (id) => outbox.send({ id }))
    yield* eventually(Effect.void, () => meter.read().depth === 5 && meter.read().oldestAgeMillis > 150)
    expect([dependency.calls, meter.read().oldestAgeMillis < 60_000]).toEqual([[], true])
    yield* breaker.reset
    expect((yield* drained).deadLetters).toBe(0)
    expect(meter.read()).toMatchObject({ depth: 0, accepted: 5, delivered: 5, oldestAgeMillis: 0, capacity: 10_000 })
  })

  test("burns no attempts on failed probes, and a message that always fails does not keep the breaker open", function* () {
    const circuitBreaker = { window: { consecutive: 1 }, openFor: 5, probes: 1 }
    const { dependency, outbox, drained } = yield* setUp({ circuitBreaker }, { maxAttempts: 1, concurrency: 1 })
    dependency.answer = () => down
    yield* Effect.forEach(ids(2), (id) => outbox.send({ id }))
    yield* eventually(Effect.void, () => dependency.calls.length >= 6)
    expect(yield* outbox.stats).toMatchObject({ depth: 2, deadLetters: 0 })
    dependency.answer = (id) => (id === 0 ? down : Effect.void)
    yield* eventually(outbox.stats, ({ depth }) => depth < 2)
    yield* eventually(outbox.send({ id: 2 }), ({ _tag }) => _tag === "Delivered")
    expect((yield* drained).deadLetters).toBe(1)
  })

  test("drains through the policy's rate limit and bulkhead, whose refusals burn no attempts", function* () {
    const limits = { ...forcedOpen, rateLimit: { limit: 5, per: 200 }, bulkhead: { maxConcurrent: 2 } }
    const { dependency, outbox, breaker, drained } = yield* setUp(limits, { maxAttempts: 1, concurrency: 8 })
    let [running, peak] = [0, 0]
    dependency.answer = () => {
      peak = Math.max(peak, ++running)
      return Effect.andThen(
        Effect.sleep(5),
        Effect.sync(() => running--)
      )
    }
    yield* Effect.forEach(ids(15), (id) => outbox.enqueue({ id }))
    const start = performance.now()
    yield* breaker.reset
    expect((yield* drained).deadLetters).toBe(0)
    expect(dependency.calls.map(({ id }) => id).toSorted((a, b) => a - b)).toEqual(ids(15))
    expect(peak).toBeLessThanOrEqual(2)
    expect((dependency.calls[10]?.at ?? 0) - start).toBeGreaterThanOrEqual(400)
  })

  test("waits as long as a failure's Retry-After asks", function* () {
    const { dependency, outbox, drained } = yield* setUp()
    const busy = Effect.fail(new Down({ message: "busy", retryAfter: Duration.seconds(1) }))
    dependency.answer = () => (dependency.calls.length === 1 ? busy : Effect.void)
    yield* Effect.andThen(outbox.enqueue({ id: 1 }), drained)
    const [first, second] = dependency.calls
    expect((second?.at ?? 0) - (first?.at ?? 0)).toBeGreaterThan(990)
  })

  test("refuses when full, counting dead letters, and keeps what it has", function* () {
    const { dependency, outbox, breaker, drained } = yield* setUp(forcedOpen, { maxDepth: 3 })
    yield* Effect.forEach(ids(3), (id) => outbox.send({ id }, { key: `k${id}` }))
    expect(yield* Effect.flip(outbox.send({ id: 3 }))).toMatchObject({ _tag: "OutboxFull", outbox: "notices" })
    expect((yield* outbox.send({ id: 0 }, { key: "k0" }))._tag).toBe("Accepted")
    dependency.answer = () => Effect.fail(new NoSuchCase())
    yield* breaker.reset
    expect([(yield* drained).deadLetters, dependency.calls.length]).toEqual([3, 3])
    expect((yield* Effect.flip(outbox.enqueue({ id: 3 })))._tag).toBe("OutboxFull")
    expect([yield* outbox.discard("k0"), yield* outbox.discard("k0")]).toEqual([true, false])
    yield* outbox.enqueue({ id: 3 })
  })

  test("lists what ran out of attempts, page by page, and sends it again under its key", function* () {
    const { dependency, outbox, drained } = yield* setUp({}, { maxAttempts: 2 })
    dependency.answer = (id) => (id === 0 ? down : Effect.die(new Error("bug")))
    yield* Effect.forEach(ids(3), (id) => outbox.enqueue({ id }, { key: `k${id}` }))
    yield* drained
    const [first] = yield* eventually(outbox.deadLetters({ limit: 1 }), ([letter]) => letter?.attempts === 2)
    expect(first).toMatchObject({ key: "k0", message: Option.some({ id: 0 }) })
    expect(first?.lastFailure).toContain("Down: no route")
    expect((yield* outbox.deadLetters({ after: first?.position })).map(({ key }) => key)).toEqual(["k1", "k2"])
    expect(dependency.calls.splice(0)).toHaveLength(6)

    dependency.answer = () => Effect.void
    expect([yield* outbox.resend("k1"), yield* outbox.resend("nobody")]).toEqual([true, false])
    expect([(yield* drained).deadLetters, yield* outbox.resendAll, (yield* drained).deadLetters]).toEqual([2, 2, 0])
    expect(dependency.calls.map(({ key }) => key).toSorted()).toEqual(["k0", "k1", "k2"])
    const rows = SqlClient.SqlClient.use((sql) => sql`SELECT id FROM resilience_outbox`)
    yield* eventually(rows, ({ length }) => length === 0)
  })

  test("is stored if and only if the caller's transaction commits, and is never called inside it", function* () {
    const { dependency, outbox, drained } = yield* setUp()
    const sql = yield* SqlClient.SqlClient
    const sendThen = (id: number, ending: Effect.Effect<void, string>) =>
      Effect.gen(function* () {
        expect([(yield* outbox.send({ id }))._tag, dependency.calls]).toEqual(["Accepted", []])
        yield* ending
      }).pipe(sql.withTransaction, Effect.exit)
    expect([yield* sendThen(1, Effect.fail("undo")), yield* sendThen(2, Effect.void)]).toMatchObject([
      { _tag: "Failure" },
      Exit.void
    ])
    yield* drained
    expect(dependency.calls.map(({ id }) => id)).toEqual([2])
  })

  test("refuses a message that it could not keep, before any call", function* () {
    const { outbox, dependency } = yield* setUp({}, { maxMessageSize: 10 })
    const refusals = [outbox.send({ id: 0.5 }), outbox.send({ id: 12_345 }), outbox.send({ id: 1 }, { key: "a b" })]
    expect(yield* Effect.forEach(refusals, Effect.flip)).toMatchObject([
      { reason: "Schema" },
      { reason: "TooLarge" },
      { reason: "InvalidKey" }
    ])
    expect(dependency.calls).toEqual([])
  })

  test("refuses a cost that the rate limit could never fit, and makes a dead letter of one that is stored already", function* () {
    const costly = { callOptions: { cost: 5 } }
    yield* Effect.scoped(Effect.flatMap(setUp(forcedOpen, costly), ({ outbox }) => outbox.enqueue({ id: 1 })))
    const { outbox, dependency, breaker, drained } = yield* setUp(
      { ...forcedOpen, rateLimit: { limit: 2, per: 1000 } },
      costly
    )
    const refusals = yield* Effect.forEach([outbox.send({ id: 2 }), outbox.enqueue({ id: 3 })], Effect.flip)
    expect(refusals).toMatchObject(Array(2).fill({ _tag: "InvalidMessage", reason: "CostTooHigh" }))
    yield* Effect.andThen(breaker.reset, drained)
    const letters = yield* eventually(outbox.deadLetters(), ([letter]) => !!letter?.lastFailure)
    expect(letters).toMatchObject([{ message: Option.some({ id: 1 }), lastFailure: expect.stringContaining("cost") }])
    expect(dependency.calls).toEqual([])
  })

  test("accepts only one of several messages that share a key", function* () {
    const { outbox } = yield* setUp(forcedOpen)
    const attempt = (id: number) =>
      Effect.match(outbox.enqueue({ id }, { key: "it's" }), {
        onSuccess: ({ _tag }) => _tag,
        onFailure: (error) => "reason" in error && error.reason
      })
    const results = yield* Effect.forEach(ids(5), attempt, { concurrency: "unbounded" })
    expect(results.toSorted()).toEqual(["Accepted", ...Array(4).fill("KeyReused")])
  })

  test("makes no call under a key that a different message is waiting under", function* () {
    const { dependency, outbox } = yield* setUp({}, { schedule: Schedule.spaced("1 hour") })
    dependency.answer = (id) => (id === 1 ? down : Effect.void)
    yield* outbox.stats
    expect((yield* outbox.send({ id: 1 }, { key: "k" }))._tag).toBe("Accepted")
    expect(yield* Effect.flip(outbox.send({ id: 2 }, { key: "k" }))).toMatchObject({ reason: "KeyReused" })
    expect((yield* outbox.send({ id: 3 }, { key: "other" }))._tag).toBe("Delivered")
    expect(dependency.calls.map(({ id }) => id)).not.toContain(2)
  })

  test("looks for a key only if there is a backlog, and calls even if it cannot look", function* () {
    const { outbox, dependency } = yield* setUp({}, { schedule: Schedule.spaced("1 hour") })
    const looks = vi.spyOn(Rows.prototype, "element")
    yield* Effect.addFinalizer(() => Effect.sync(() => looks.mockRestore()))
    yield* Effect.andThen(outbox.stats, outbox.send({ id: 1 }, { key: "k1" }))
    dependency.answer = (id) => (id === 2 ? down : Effect.void)
    yield* Effect.andThen(outbox.enqueue({ id: 2 }), outbox.send({ id: 3 }))
    expect(looks).not.toHaveBeenCalled()
    looks.mockReturnValue(Effect.never)
    expect((yield* Deadline.within(outbox.send({ id: 4 }, { key: "k4" }), "3 seconds"))._tag).toBe("Delivered")
    expect(looks).toHaveBeenCalledOnce()
  })

  test("delivers a stored sample, and keeps what it cannot read as dead letters", function* () {
    const { dependency, outbox, drained } = yield* setUp()
    const sql = yield* SqlClient.SqlClient
    const sample = storedSample("outbox-message.v1")
    for (const [id, element] of Object.entries({
      sample,
      later: { ...sample, version: 2 },
      other: { ...sample, message: 1 }
    })) {
      yield* sql`
        INSERT INTO resilience_outbox (id, queue_name, element, state, visible_at, created_at, updated_at)
        VALUES (${id}, 'notices', ${JSON.stringify(element)}, 'pending', CURRENT_TIMESTAMP, CURRENT_TIMESTAMP, CURRENT_TIMESTAMP)`
    }
    yield* drained
    expect(dependency.calls).toMatchObject([{ id: 7, key: "sample", correlationId: "request-1" }])
    expect(yield* outbox.deadLetters()).toMatchObject([
      { key: "later", message: Option.none(), stored: expect.stringContaining('"version":2') },
      { key: "other", message: Option.none() }
    ])
  })

  test("puts back a message that a shutdown cuts short, with its attempt unspent", function* () {
    yield* Effect.scoped(
      Effect.gen(function* () {
        const { dependency, outbox } = yield* setUp({}, { maxAttempts: 1 })
        dependency.answer = () => Effect.never
        yield* outbox.enqueue({ id: 1 })
        yield* eventually(Effect.void, () => dependency.calls.length === 1)
      })
    )
    const { dependency, drained } = yield* setUp({}, { maxAttempts: 1 })
    expect([(yield* drained).deadLetters, dependency.calls.length]).toEqual([0, 1])
  })

  it.live("is shared by replicas that start together, and each message goes to one of them", () =>
    Effect.gen(function* () {
      const start = Effect.suspend(() => Layer.build(OutboxStore.layerSql({ pollEvery: 20, timeout: 20_000 }))).pipe(
        Effect.flatMap((context) => Effect.provide(setUp(), context))
      )
      const replicas = yield* Effect.all([start, start, start], { concurrency: "unbounded" })
      yield* Effect.forEach(replicas, ({ outbox }) => Effect.forEach(ids(10), (id) => outbox.enqueue({ id })), {
        concurrency: "unbounded"
      })
      yield* replicas[0].drained
      const keys = replicas.flatMap(({ dependency }) => dependency.calls.map(({ key }) => key))
      expect([keys.length, new Set(keys).size]).toEqual([30, 30])
    }).pipe(Effect.scoped, Effect.provide(database))
  )

  if (postgres === undefined) return

  test("holds each open transaction to the room that it can see, and makes none wait for another", function* () {
    const { outbox } = yield* setUp(forcedOpen, { maxDepth: 2 })
    const sql = yield* SqlClient.SqlClient
    yield* outbox.enqueue({ id: 0 })
    const [filled, commit] = [yield* Deferred.make<string>(), Latch.makeUnsafe()]
    const fill = Effect.map(Effect.flip(Effect.forever(outbox.enqueue({ id: 1 }))), ({ _tag }) => _tag)
    const open = yield* Effect.forkChild(sql.withTransaction(Effect.andThen(Deferred.into(fill, filled), commit.await)))
    expect([yield* Deferred.await(filled), yield* sql.withTransaction(fill)]).toEqual(["OutboxFull", "OutboxFull"])
    yield* Effect.andThen(commit.open, Fiber.join(open))
    expect([yield* fill, (yield* outbox.stats).depth]).toEqual(["OutboxFull", 3])
  })

  it.live("closes while its database is down, and what it was delivering goes again after the lease", () =>
    Effect.gen(function* () {
      // A claim whose answer misses the short timeout comes round again after the lease, and needs a free worker then.
      const start = Effect.flatMap(Layer.build(OutboxStore.layerSql({ lease: "5 seconds", timeout: 300 })), (context) =>
        Effect.provide(setUp({}, { concurrency: 20 }), context)
      )
      yield* Effect.scoped(
        Effect.gen(function* () {
          const { dependency, outbox } = yield* start
          dependency.answer = () => Effect.never
          const enqueue = (id: number) => Effect.retry(outbox.enqueue({ id }, { key: `k${id}` }), { times: 20 })
          yield* Effect.forEach(ids(3), enqueue)
          yield* eventually(Effect.void, () => new Set(dependency.calls.map(({ id }) => id)).size === 3)
          yield* Effect.promise(postgres().kill)
        })
      )
      yield* Effect.promise(postgres().restart)
      const successor = yield* Layer.build(OutboxStore.layerSql({ lease: "1 second", pollEvery: 20 }))
      const { dependency, drained } = yield* Effect.provide(setUp(), successor)
      expect((yield* drained).deadLetters).toBe(0)
      expect(new Set(dependency.calls.map(({ id }) => id))).toEqual(new Set(ids(3)))
    }).pipe(Effect.scoped, Effect.provide(database), silently)
  )

  test("accepts nothing while its database is down, and carries on when it is back", function* () {
    const { dependency, outbox, breaker } = yield* setUp(forcedOpen)
    yield* outbox.send({ id: 1 })
    yield* Effect.promise(postgres().kill)
    expect(yield* Effect.flip(outbox.send({ id: 2 }))).toMatchObject({ _tag: "OutboxUnavailable" })
    yield* breaker.reset
    expect((yield* outbox.send({ id: 3 }, { key: "direct" }))._tag).toBe("Delivered")
    yield* Effect.promise(postgres().restart)
    yield* eventually(Effect.void, () => dependency.calls.length > 1)
    expect(dependency.calls).toMatchObject([{ id: 3 }, { id: 1 }])
  })
})
