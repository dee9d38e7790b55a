import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Stream } from "effect"
import { CircuitBreaker } from "effect-resilience"
import { describeWithRedis } from "../../support/redis.ts"
import { fail, reach, startBreakers, startProbe } from "./circuits.ts"
import { command, eventually, type ReplicaOptions, startReplica, tampering, whileDown } from "./support.ts"

describeWithRedis("shared circuit breakers", (redis) => {
  const fleetOf = (size: number, given?: CircuitBreaker.Options, sharing?: ReplicaOptions) =>
    startBreakers(redis(), size, given, sharing)

  // Most of their time is spent waiting for the next poll.
  describe.concurrent("while Redis is up", () => {
    it.live("costs no round trip while closed", () =>
      Effect.gen(function* () {
        const { breakers, replicas } = yield* fleetOf(1)
        const before = yield* replicas[0].commands
        // Had any call asked Redis, this could not run to its end in one go.
        Effect.runSync(Effect.replicateEffect(breakers[0].protect(Effect.void), 1_000))
        expect(yield* replicas[0].commands).toBe(before)
      })
    )

    it.live("leaves the others closed when one replica fails, and opens them all at the quorum", () =>
      Effect.gen(function* () {
        const { breakers, record, newcomer } = yield* fleetOf(5)
        const [a, b, c] = breakers
        const heard = yield* Effect.forkChild(Stream.runHead(c.transitions), { startImmediately: true })
        yield* fail(a)
        yield* eventually(Effect.map(record, ({ votes }) => votes !== undefined))
        expect(yield* (yield* newcomer).state).toBe("Closed")
        expect(yield* c.protect(Effect.succeed("ran"))).toBe("ran")
        yield* fail(b)
        yield* reach("Open", breakers)
        expect(yield* Fiber.join(heard)).toMatchObject({ value: { from: "Closed", to: "Open", reason: "Shared" } })
      })
    )

    it.live("counts a replica once, however often it opens, and not once it has closed", () =>
      Effect.gen(function* () {
        const { breakers, record } = yield* fleetOf(2, { openFor: 1 })
        for (let round = 0; round < 3; round++) yield* (yield* startProbe(breakers[0])).fail
        yield* (yield* startProbe(breakers[0])).pass
        yield* eventually(Effect.map(record, ({ votes }) => votes !== undefined && Object.keys(votes).length === 0))
        expect((yield* record).verdict).toBeUndefined()
      })
    )

    it.live("has a new replica refuse from its first call, and not move the end of the wait", () =>
      Effect.gen(function* () {
        const { breakers, record, newcomer } = yield* fleetOf(1)
        yield* fail(breakers[0])
        yield* eventually(Effect.map(record, ({ verdict }) => verdict !== undefined))
        const before = yield* record
        for (let joined = 0; joined < 3; joined++) {
          const refusal = yield* Effect.flip((yield* newcomer).protect(Effect.void))
          expect(Duration.toMinutes(refusal.retryAfter ?? Duration.zero)).toBeCloseTo(59.5, 0)
        }
        expect(yield* record).toEqual(before)
      })
    )

    it.live("opens only the key that failed", () =>
      Effect.gen(function* () {
        const { breakers } = yield* fleetOf(2, {}, { quorum: 1 })
        const key = 'https://eu.example:8443/"\n\ud800'
        yield* fail(breakers[0], key)
        yield* reach("Open", [breakers[1].forKey(key)])
        expect([yield* breakers[1].state, yield* breakers[1].forKey("us").state]).toEqual(["Closed", "Closed"])
      })
    )

    it.live("carries an operator's orders to every replica, present and future", () =>
      Effect.gen(function* () {
        const { breakers, newcomer } = yield* fleetOf(2)
        const [a, b] = breakers
        yield* a.forceOpen
        yield* reach("ForcedOpen", [b, b.forKey("any")])
        yield* b.forKey("eu").disable
        yield* reach("Disabled", [a.forKey("eu")])
        const c = yield* newcomer
        expect([yield* c.state, yield* c.forKey("eu").state]).toEqual(["ForcedOpen", "Disabled"])
        yield* c.reset
        yield* reach("Closed", [a, b, a.forKey("eu"), b.forKey("eu"), yield* newcomer])
      })
    )

    it.live("resets a replica that opened alone, from one that is closed", () =>
      Effect.gen(function* () {
        const { breakers } = yield* fleetOf(2)
        yield* fail(breakers[0])
        yield* breakers[1].reset
        yield* reach("Closed", breakers)
      })
    )

    it.live("obeys a reset given just after it started, however slow its commands are", () =>
      Effect.gen(function* () {
        const { breakers, prefix } = yield* fleetOf(1)
        let delay = 0
        const client = tampering(redis(), (send) => Effect.delay(send, delay))
        const { run } = yield* startReplica(redis(), { prefix, client })
        const slow = yield* run(CircuitBreaker.make({ name: "risk", initialState: "ForcedOpen" }))
        // From here on, its estimate of the time in Redis is this far ahead.
        delay = 500
        yield* breakers[0].reset
        yield* reach("Closed", [slow])
      })
    )

    it.live("ends in the last of several quick orders", () =>
      Effect.gen(function* () {
        const { breakers, newcomer } = yield* fleetOf(2)
        const [a, b] = breakers
        const seen = yield* Effect.forkChild(Stream.runCollect(Stream.take(a.transitions, 4)), {
          startImmediately: true
        })
        yield* Effect.all([a.forceOpen, a.reset, a.metricsOnly])
        yield* reach("MetricsOnly", [b, yield* newcomer])
        yield* b.disable
        expect((yield* Fiber.join(seen)).map(({ to }) => to)).toEqual([
          "ForcedOpen",
          "Closed",
          "MetricsOnly",
          "Disabled"
        ])
      })
    )

    it.live("lets neither a verdict nor an old reset override a replica's own initialState", () =>
      Effect.gen(function* () {
        const { breakers, record, join } = yield* fleetOf(1)
        yield* breakers[0].reset
        yield* fail(breakers[0], "eu")
        yield* fail(breakers[0])
        yield* eventually(Effect.map(record, ({ verdict }) => verdict !== undefined))
        const watching = yield* (yield* join).run(CircuitBreaker.make({ name: "risk", initialState: "MetricsOnly" }))
        expect([yield* watching.state, yield* watching.forKey("eu").state]).toEqual(["MetricsOnly", "MetricsOnly"])
      })
    )

    it.live("puts orders back after Redis has been flushed", () =>
      Effect.gen(function* () {
        const { breakers, hash, newcomer } = yield* fleetOf(2)
        yield* Effect.all([breakers[0].forceOpen, breakers[0].forKey("eu").disable])
        yield* reach("Disabled", [breakers[1].forKey("eu")])
        yield* command(redis(), "DEL", hash)
        const c = yield* newcomer
        yield* reach("ForcedOpen", [c, ...breakers])
        yield* reach(
          "Disabled",
          [c, ...breakers].map((breaker) => breaker.forKey("eu"))
        )
        expect(yield* command(redis(), "PTTL", hash)).toBeGreaterThan(0)
      })
    )

    it.live("recovers when a verdict is flushed in the middle of an outage", () =>
      Effect.gen(function* () {
        const { breakers, hash } = yield* fleetOf(2, { openFor: 20 }, { quorum: 1 })
        yield* fail(breakers[0])
        yield* reach("HalfOpen", breakers)
        yield* command(redis(), "SET", hash, "not a hash")
        for (const breaker of breakers) yield* eventually(Effect.isSuccess(breaker.protect(Effect.void)))
        yield* reach("Closed", breakers)
      })
    )

    it.live("bounds what one breaker stores, and says so once", () =>
      Effect.gen(function* () {
        const { breakers, replicas, hash } = yield* fleetOf(1)
        for (let key = 0; key < 1_100; key++) yield* fail(breakers[0], `${key}`)
        yield* eventually(Effect.sync(() => replicas[0].logs.length > 0))
        expect(replicas[0].logs).toEqual([expect.stringContaining("shares 1000 keys")])
        expect(yield* command(redis(), "HLEN", hash)).toBeLessThan(1_260)
        expect(yield* breakers[0].forKey("1099").state).toBe("Open")
      })
    )

    it.live("keeps no trace of replicas that have gone, once their votes have lapsed", () =>
      Effect.gen(function* () {
        const { breakers, hash, record } = yield* fleetOf(2)
        const votes = Object.fromEntries(Array.from({ length: 10_000 }, (_, replica) => [`gone${replica}`, 1]))
        yield* command(redis(), "HSET", hash, "circuit", JSON.stringify({ votes, expires: 9e12 }))
        yield* fail(breakers[0])
        yield* eventually(Effect.map(record, ({ votes }) => Object.keys(votes).length === 1))
        expect(yield* command(redis(), "PTTL", hash)).toBeGreaterThan(0)
      })
    )
  })

  it.live("works alone while Redis is down, and then tells it what happened meanwhile", () =>
    Effect.gen(function* () {
      const { breakers, replicas } = yield* fleetOf(2, {}, { quorum: 1 })
      const [a, b] = breakers
      const meanwhile = Effect.gen(function* () {
        for (const replica of replicas) yield* replica.becomes(false)
        yield* fail(a, "eu")
        yield* a.forKey("us").forceOpen
        // More than the clocks can be out by.
        yield* Effect.sleep(700)
        yield* b.forKey("us").disable
        expect([yield* a.forKey("eu").state, yield* b.forKey("eu").state]).toEqual(["Open", "Closed"])
      })
      yield* whileDown(redis(), meanwhile)
      yield* reach("Open", [b.forKey("eu")])
      yield* reach("Disabled", [a.forKey("us"), b.forKey("us")])
    })
  )
})
