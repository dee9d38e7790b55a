import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { Balancer, CircuitBreaker, Fallback, Policy, Tenant, WorkQueue } from "effect-resilience"
import { Extension } from "effect-resilience/extend"
import type { View } from "../../../layers/observability/dashboard/view.ts"
import { serveAdmin } from "./adminServer.ts"
import { down, observed, quickBreaker, times } from "./support.ts"

const token = "correct-horse-battery"
const tick = TestClock.adjust("1 second")
const start = <A, E>(effect: Effect.Effect<A, E>) => Effect.forkChild(effect, { startImmediately: true })
const answers = (status: number) => Effect.fail({ _tag: "ApiError", status })
const guarded = Policy.make({ name: "risk", timeout: "1 minute", circuitBreaker: quickBreaker })

/** `diagnose` gives the first row's diagnosis, once it has seen that the page and both routes agree on it. */
const admin = Effect.map(serveAdmin({ token }), ({ request }) => ({
  request,
  diagnose: Effect.gen(function* () {
    yield* tick
    const { detail, troubled, rows } = (yield* request("/resilience/view")).json as View
    const { status, problems } = (yield* request("/resilience/health")).json
    const { policies, components } = (yield* request("/resilience")).json
    expect(problems.map(({ what }: { what: string }) => what).sort()).toEqual(
      rows.flatMap((row) => row.trouble ?? []).sort()
    )
    expect([status, problems.length]).toEqual([troubled > 0 ? "degraded" : "up", troubled])
    expect([...policies, ...components].find(({ name }) => name === detail?.name).health).toEqual(detail?.health)
    return {
      status,
      ...detail?.health,
      facts: Object.fromEntries(detail?.facts.map((fact) => [fact.label, fact.value]) ?? [])
    }
  })
}))

describe("health", () => {
  it.effect("needs attention when callers leave a hung dependency before the timeout", () =>
    Effect.gen(function* () {
      const [policy, { diagnose }] = [yield* guarded, yield* admin]
      yield* times(5, Effect.flatMap(start(policy.protect(Effect.never)), Fiber.interrupt))
      expect(yield* diagnose).toMatchObject({
        status: "degraded",
        label: "No answers",
        since: 0,
        facts: { Succeeding: 0 }
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("needs attention when calls hang and nobody leaves", () =>
    Effect.gen(function* () {
      const [policy, { diagnose }] = [yield* guarded, yield* admin]
      yield* times(5, start(policy.protect(Effect.never)))
      expect(yield* diagnose).toMatchObject({ status: "up", label: "Busy" })
      yield* TestClock.adjust("10 seconds")
      expect(yield* diagnose).toMatchObject({
        status: "degraded",
        what: expect.stringContaining("5 calls are waiting")
      })
    }).pipe(Effect.provide(observed()))
  )

  const fallback = Fallback.value(0, { on: ["ApiError"] })
  it.effect.each([
    [
      "its policy's fallback",
      (policy: Policy.Policy) => policy.protectWith({ fallback })(answers(401)),
      "Falling back"
    ],
    [
      "a fallback around it",
      (policy: Policy.Policy) => Fallback.protect(policy.protect(answers(401)), fallback),
      "Falling back"
    ],
    ["the error", (policy: Policy.Policy) => policy.protect(answers(401)), "Rejected"]
  ] as const)("needs attention when every call gets 401, and ends in %s", ([, call, label]) =>
    Effect.gen(function* () {
      const [policy, { diagnose }] = [yield* guarded, yield* admin]
      yield* times(10, call(policy))
      const facts = { Succeeding: 0, ...(label === "Falling back" && { Fallbacks: 1 }) }
      expect(yield* diagnose).toMatchObject({ status: "degraded", label, why: expect.stringContaining("401"), facts })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("is up with some 404s, some callers who leave, a rare failure, or only expected errors", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "users" })
      const lookUps = yield* Policy.make({ name: "look-ups", expected: ["ApiError"] })
      const { diagnose } = yield* admin
      yield* Effect.all([times(50, policy.protect(Effect.void)), times(30, policy.protect(answers(404)))])
      yield* times(15, Effect.flatMap(start(policy.protect(Effect.never)), Fiber.interrupt))
      yield* Effect.all([times(2, policy.protect(down)), times(50, lookUps.protect(answers(404)))])
      expect(yield* diagnose).toMatchObject({ status: "up", label: "Healthy" })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("dates an outage from its first opening, and waits without alarm once the calls have stopped", () =>
    Effect.gen(function* () {
      const [policy, { diagnose, request }] = [yield* guarded, yield* admin]
      yield* Effect.andThen(tick, times(9, policy.protect(answers(503))))
      yield* Effect.andThen(TestClock.adjust("10 seconds"), times(9, policy.protect(answers(500))))
      expect(yield* diagnose).toMatchObject({ status: "degraded", label: "Open", since: 1000, nextAt: 21_000 })
      expect((yield* request("/resilience")).json.policies[0].circuits).toMatchObject([
        { state: "Open", since: 1000, reason: "FailureRate", source: "status 500", probeAt: 21_000 }
      ])
      yield* TestClock.adjust("8 seconds")
      expect(yield* diagnose).toMatchObject({ status: "up", label: "Waiting for calls" })
      yield* policy.protect(Effect.void)
      expect(yield* diagnose).toMatchObject({ status: "up", label: "Healthy" })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("keeps the start of an incident in view through ten minutes of probes and refusals", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "risk", circuitBreaker: { ...quickBreaker, openFor: "1 second" } })
      const { request } = yield* admin
      yield* times(600, Effect.andThen(times(4, policy.protect(down)), tick))
      for (const query of ["", "?events=shown&changes=only"]) {
        const { events } = (yield* request(`/resilience/view${query}`)).json as View
        expect(events.at(-1)).toMatchObject({ time: 0, label: "Open" })
        expect(events.some(({ label }) => label === "Refused")).toBe(query === "")
      }
    }).pipe(Effect.provide(observed()))
  )

  it.effect("does not let a breaker that is forced closed hide that calls fail", () =>
    Effect.gen(function* () {
      const [policy, { diagnose }] = [yield* guarded, yield* admin]
      yield* policy.circuitBreaker.disable
      expect(yield* diagnose).toMatchObject({ status: "up", label: "Forced closed" })
      yield* times(9, policy.protect(down))
      expect(yield* diagnose).toMatchObject({
        status: "degraded",
        label: "Forced closed, failing",
        why: "They fail with Down."
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("names a forced key that no call uses, and is degraded once one does", () =>
    Effect.gen(function* () {
      const [policy, { diagnose }] = [yield* guarded, yield* admin]
      yield* Effect.andThen(
        policy.circuitBreaker.forKey("ue").forceOpen,
        policy.protectWith({ key: "eu" })(Effect.void)
      )
      expect(yield* diagnose).toMatchObject({
        status: "up",
        what: expect.stringContaining('key "ue", but no call has used')
      })
      yield* times(1, policy.protectWith({ key: "ue" })(Effect.void))
      expect(yield* diagnose).toMatchObject({ status: "degraded", what: 'The breaker refuses calls for key "ue".' })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("names the tenant that is refused, and a shared breaker's owner", () =>
    Effect.gen(function* () {
      const circuitBreaker = yield* CircuitBreaker.make({ name: "db", ...quickBreaker })
      const policy = yield* Policy.make({ name: "reads", circuitBreaker })
      const { diagnose, request } = yield* admin
      yield* times(4, Tenant.set(policy.protect(Effect.fail({ code: "ECONNRESET" })), "acme"))
      expect(yield* diagnose).toMatchObject({ what: 'The breaker refuses calls for tenant "acme".' })
      const { rows, events } = (yield* request("/resilience/view")).json as View
      expect(rows[1]?.trouble).toContain('shared breaker "db"')
      expect(events.at(-1)).toMatchObject({ key: "tenant acme", text: expect.stringContaining("code ECONNRESET") })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("is up while a balancer sends calls around a target whose breaker is open", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make({ name: "stock", targets: ["a", "b"], circuitBreaker: {} })
      const { diagnose } = yield* admin
      yield* Effect.andThen(
        times(
          20,
          balancer.call(() => Effect.void)
        ),
        balancer.circuitBreaker.forKey("a").forceOpen
      )
      yield* times(
        20,
        balancer.call(() => Effect.void)
      )
      expect(yield* diagnose).toMatchObject({ status: "up", label: "Partly open" })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("covers failing jobs, and dead letters, which need a person", () =>
    Effect.gen(function* () {
      const queue = yield* WorkQueue.make({ name: "exports", workers: 1 })
      const { diagnose } = yield* admin
      yield* times(
        3,
        Effect.flatMap(queue.submit(down), (job) => job.await)
      )
      expect(yield* diagnose).toMatchObject({ status: "degraded", what: "100% of recent jobs failed." })
      yield* TestClock.adjust("1 minute")
      const reading = { depth: 0, dead: 3, capacity: 10, oldestAgeMillis: 0, accepted: 3, delivered: 0, refused: 0 }
      const outbox = { kind: "Outbox", name: "mail", read: () => reading }
      yield* (yield* Extension.registry).join(outbox)
      expect(yield* diagnose).toMatchObject({ label: "3 dead letters", next: expect.stringContaining("a person") })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("gives a p95 between sparse calls", () =>
    Effect.gen(function* () {
      const [policy, { diagnose }] = [yield* guarded, yield* admin]
      yield* Effect.andThen(start(policy.protect(Effect.sleep(250))), times(8, tick))
      expect((yield* diagnose).facts.p95).toBe(250)
    }).pipe(Effect.provide(observed()))
  )
})
