import { fileURLToPath } from "node:url"
import { afterAll, beforeAll, describe, expect, it, vi } from "@effect/vitest"
import { Effect } from "effect"
import { CircuitBreaker } from "effect-resilience"
import type { Copy } from "../../../examples/lab/demo/copies.ts"
import { type FakeRisk, startFakeRisk } from "../../../examples/lab/fakeRisk.ts"
import { launch } from "../../support/processes.ts"
import { describeWithRedis, type RedisServer, startRedis } from "../../support/redis.ts"
import { isSharing, riskIsOpen, sendSms, startLabs } from "./labs.ts"
import { command, eventually, newPrefix, redisMicros, startReplica } from "./support.ts"

const patiently = { timeout: 25_000, interval: 50 }
const script = fileURLToPath(new URL("replica.ts", import.meta.url))

describeWithRedis("replicas in separate processes", (redis) => {
  const startProcess = (prefix: string, role: string, ready: RegExp) =>
    launch(process.execPath, ["--conditions=effect-resilience-source", script, redis().url, prefix, role], ready)

  it.concurrent("leaves no key without an expiry when two processes hit a 10 ms window 10,000 times", async () => {
    const prefix = newPrefix()
    const replicas = await Promise.all([1, 2].map(() => startProcess(prefix, "hammer", /admitted (\d+)/)))
    await Promise.all(replicas.map((replica) => replica.stop()))
    expect(replicas.reduce((sum, { match }) => sum + Number(match[1]), 0)).toBeGreaterThanOrEqual(150)
    await vi.waitFor(async () => expect(await redis().command("KEYS", `${prefix}*`)).toEqual([]), patiently)
  }, 90_000)

  it.live(
    "takes over the probe of a process that has died, once its lease has ended",
    () =>
      Effect.gen(function* () {
        const prefix = newPrefix()
        const dying = yield* Effect.promise(() => startProcess(prefix, "probe", /probing/))
        yield* Effect.promise(() => dying.stop())
        const record = JSON.parse(yield* command<string>(redis(), "HGET", `${prefix}v1:{breaker}:risk`, "circuit"))
        const [leaseEnds] = Object.values<number>(record.probes)

        expect(leaseEnds - (yield* redisMicros(redis())) / 1000).toBeLessThanOrEqual(5_000)

        const breaker = yield* (yield* startReplica(redis(), { prefix })).run(
          CircuitBreaker.make({ name: "risk", probes: 1 })
        )
        yield* eventually(Effect.isSuccess(breaker.protect(Effect.void)))
        expect((yield* redisMicros(redis())) / 1000).toBeGreaterThanOrEqual(leaseEnds)
        expect(yield* breaker.state).toBe("Closed")
      }),
    { concurrent: true, timeout: 90_000 }
  )

  // They stop their Redis, so they have their own.
  describe.concurrent("four copies of the lab, with clocks 30 s apart", () =>
    describe("in order", { concurrent: false }, () => {
      let own: RedisServer
      let risk: FakeRisk
      let labs: Array<Copy> = []
      const allSharing = (sharing: boolean) =>
        vi.waitFor(
          async () => expect(await Promise.all(labs.map(isSharing))).toEqual(labs.map(() => sharing)),
          patiently
        )
      const burstOfSms = async () => {
        const statuses = await Promise.all(Array.from({ length: 120 }, (_, index) => sendSms(labs[index % 4])))
        expect(statuses.filter((status) => status !== 202 && status !== 429)).toEqual([])
        return statuses.filter((status) => status === 202).length
      }

      beforeAll(async () => {
        own = await startRedis()
        risk = await startFakeRisk()
        labs = await startLabs(4, own.url, {
          RISK_URL: risk.url,
          REDIS_TIMEOUT: "3 seconds",
          // A window that is shorter than the skew, and still longer than a test.
          RESILIENCE_SMS_RATE_LIMIT_LIMIT: "40",
          RESILIENCE_SMS_RATE_LIMIT_PER: "29s",
          RESILIENCE_RISK_CIRCUIT_BREAKER_OPEN_FOR: "1h",
          RESILIENCE_RISK_CIRCUIT_BREAKER_MINIMUM_CALLS: "10",
          RESILIENCE_RISK_CIRCUIT_BREAKER_TRICKLE: "0"
        })
        await allSharing(true)
      }, 120_000)
      afterAll(() => Promise.all([risk?.stop(), own?.stop(), ...labs.map((lab) => lab.stop())]))

      it("admits exactly the limit", async () => {
        expect(await burstOfSms()).toBe(40)
      })

      it("runs an idempotency key once", async () => {
        const request = { method: "POST", body: "{}", headers: { "idempotency-key": "one" } }
        const bodies: Array<string> = []
        for (const lab of labs) bodies.push(await (await fetch(`${lab.url}/cases`, request)).text())
        expect(bodies).toEqual(labs.map(() => expect.stringMatching(/^\{"id":/)))
        expect(new Set(bodies).size).toBe(1)
      })

      it("spares two copies an outage that the other two have found", async () => {
        const decide = async (lab: Copy) => (await fetch(`${lab.url}/cases/7/decision`)).json()
        risk.behave({ status: 500 })
        await Promise.all(labs.slice(0, 2).flatMap((lab) => Array.from({ length: 15 }, () => decide(lab))))
        risk.behave({ status: 200 })
        for (const lab of labs.slice(2)) {
          await vi.waitFor(async () => expect(await riskIsOpen(lab)).toBe(true), patiently)
          expect(await decide(lab)).toEqual({ decision: "manual-review" })
        }
      })

      it("goes on by shares while Redis is stopped, says so in its metrics, and shares again afterwards", async () => {
        await own.command("FLUSHALL")
        // Each copy learns that nothing is spent.
        await vi.waitFor(async () => expect(await Promise.all(labs.map(sendSms))).not.toContain(429), patiently)
        own.pause()
        try {
          const accepted = await burstOfSms()
          expect(accepted).toBeGreaterThanOrEqual(32)
          expect(accepted).toBeLessThanOrEqual(40)
          await allSharing(false)
        } finally {
          own.resume()
        }
        await allSharing(true)
        await own.command("FLUSHALL")
        expect(await burstOfSms()).toBe(40)
      }, 90_000)
    }))
})
