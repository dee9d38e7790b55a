import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Redis } from "effect/persistence"
import { type CircuitBreaker, Tenant } from "effect-resilience"
import { burstOf, tally } from "../../support/harness.ts"
import { describeWithRedis } from "../../support/redis.ts"
import { fail, reach, startBreakers, startProbe } from "./circuits.ts"
import { command, eventually, type ReplicaOptions, tampering } from "./support.ts"

describeWithRedis("the probes of a shared breaker", (redis) => {
  const fleetOf = (size: number, given?: CircuitBreaker.Options, sharing?: ReplicaOptions) =>
    startBreakers(redis(), size, given, sharing)

  describe.concurrent("while Redis is up", () => {
    it.live("rations probes over the fleet, and closes everywhere when they pass, wherever they ran", () =>
      Effect.gen(function* () {
        const { breakers } = yield* fleetOf(3, { openFor: 50, probes: 2 }, { quorum: 1 })
        const [a, b, c] = breakers
        yield* fail(a)
        yield* reach("HalfOpen", breakers)
        const probes = [yield* startProbe(a), yield* startProbe(b)]
        for (const breaker of [a, b, c]) {
          const calls = yield* Effect.replicateEffect(fail(breaker), 20, { concurrency: "unbounded" })
          expect(calls).not.toContain("down")
        }
        yield* probes[0].pass
        expect(yield* fail(c)).not.toBe("down")
        yield* probes[1].pass
        yield* reach("Closed", breakers)
      })
    )

    it.live("lengthens the wait with each failed round, whichever replica probed", () =>
      Effect.gen(function* () {
        const openFor = { initial: 150, factor: 2, jitter: "none" } as const
        const { breakers, record } = yield* fleetOf(2, { openFor }, { quorum: 1 })
        yield* fail(breakers[0])
        yield* reach("HalfOpen", breakers)
        for (const round of [1, 2, 3]) {
          yield* (yield* startProbe(breakers[round % 2])).fail
          yield* eventually(Effect.map(record, ({ verdict }) => verdict.round === round))
          const { verdict } = yield* record
          expect(verdict.openUntil - verdict.at).toBe(150 * 2 ** round)
        }
      })
    )

    it.live("does not fail a round for everyone because one tenant's probe failed", () =>
      Effect.gen(function* () {
        const { breakers, record } = yield* fleetOf(2, { openFor: 150 }, { quorum: 1 })
        yield* fail(breakers[0])
        yield* reach("HalfOpen", breakers)
        yield* (yield* Tenant.set(startProbe(breakers[0]), "broken")).fail
        const healthy = yield* Tenant.set(startProbe(breakers[1]), "healthy")
        expect((yield* record).verdict.round).toBe(0)
        yield* healthy.pass
        yield* reach("Closed", breakers)
      })
    )

    it.live("refuses no replica's burst once no call has come for forgetAfter", () =>
      Effect.gen(function* () {
        const { breakers } = yield* fleetOf(2, { openFor: 500, forgetAfter: 50 }, { quorum: 1 })
        yield* fail(breakers[0])
        yield* Effect.andThen(reach("HalfOpen", breakers), Effect.sleep(100))
        const call = (breaker: CircuitBreaker.CircuitBreaker) => breaker.protect(Effect.as(Effect.sleep(20), "ok"))
        const bursts = yield* Effect.forEach(breakers, (breaker) => burstOf(50, call(breaker)), { concurrency: 2 })
        expect(tally(bursts.flat())).toEqual({ ok: 100 })
      })
    )

    it.live("frees the slot of a probe that is interrupted", () =>
      Effect.gen(function* () {
        const { breakers } = yield* fleetOf(2, { openFor: 150, probeTimeout: "1 hour" }, { quorum: 1 })
        yield* fail(breakers[0])
        yield* reach("HalfOpen", breakers)
        // Once while it asks for its slot, and once while it runs.
        yield* Fiber.interrupt(yield* Effect.forkChild(breakers[0].protect(Effect.never), { startImmediately: true }))
        yield* Fiber.interrupt((yield* startProbe(breakers[0])).fiber)
        yield* (yield* startProbe(breakers[1])).pass
        yield* reach("Closed", breakers)
      })
    )

    it.live("keeps the slot of a probe that is still running", () =>
      Effect.gen(function* () {
        const { breakers, record } = yield* fleetOf(2, { openFor: 150 }, { quorum: 1 })
        yield* fail(breakers[0])
        yield* Effect.andThen(reach("HalfOpen", breakers), startProbe(breakers[1]))
        const leaseEnds = Effect.map(record, ({ probes = {} }) => Math.max(...Object.values<number>(probes)))
        const first = yield* leaseEnds
        yield* eventually(Effect.map(leaseEnds, (now) => now > first))
      })
    )

    it.live("does not stay half-open when the verdict is lost while the slots are in use elsewhere", () =>
      Effect.gen(function* () {
        const { breakers, hash } = yield* fleetOf(2, { openFor: 150, probes: 2 }, { quorum: 1 })
        const [a, b] = breakers
        yield* fail(a)
        yield* reach("HalfOpen", breakers)
        yield* Effect.andThen(startProbe(b), (yield* startProbe(a)).pass)
        expect(yield* fail(a)).not.toBe("down")
        yield* command(redis(), "DEL", hash)
        yield* eventually(Effect.isSuccess(a.protect(Effect.void)))
        expect(yield* a.state).toBe("Closed")
      })
    )

    for (const op of ["probe", "report"]) {
      it.live(`counts a probe although the connection broke at its ${op} command`, () =>
        Effect.gen(function* () {
          let broken = false
          const client = tampering(redis(), (send, request) => {
            if (broken || !request.includes(`"op":"${op}"`)) return send
            broken = true
            // Redis grants the slot and its answer is lost, or never hears the report.
            return Effect.andThen(op === "probe" ? send : Effect.void, new Redis.RedisError({ cause: "reset" }))
          })
          const { breakers, record } = yield* fleetOf(2, { openFor: 150, probes: 2 }, { quorum: 1, client })
          yield* fail(breakers[0])
          yield* reach("HalfOpen", breakers)
          yield* (yield* startProbe(breakers[1])).pass
          yield* eventually(Effect.map(record, ({ tally }) => tally?.calls === 1))
          yield* (yield* startProbe(breakers[0])).pass
          yield* reach("Closed", breakers)
        })
      )
    }

    it.live("ignores the late result of a probe whose lease has ended", () =>
      Effect.gen(function* () {
        const { breakers, record } = yield* fleetOf(2, { openFor: 150, probeTimeout: 500 }, { quorum: 1 })
        yield* fail(breakers[0])
        yield* reach("HalfOpen", breakers)
        const late = yield* startProbe(breakers[0])
        // One replica's own state says too little: the other's timeout may reach Redis first, and open both again.
        const callThenRecord = Effect.andThen(Effect.ignore(breakers[1].protect(Effect.void)), record)
        yield* eventually(Effect.map(callThenRecord, ({ verdict }) => verdict.openUntil === undefined))
        yield* reach("Closed", breakers)
        const closed = yield* record
        yield* late.fail
        // Commands keep their order, so the report is in by the time that this is.
        yield* breakers[0].forKey("later").disable
        yield* reach("Disabled", [breakers[1].forKey("later")])
        expect(yield* record).toEqual(closed)
        expect(yield* breakers[0].state).toBe("Closed")
      })
    )
  })
})
