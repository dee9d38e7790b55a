import { describe, expect, it } from "@effect/vitest"
import { Effect, Redacted } from "effect"
import { TestClock } from "effect/testing"
import { CircuitBreaker, Policy, WorkQueue } from "effect-resilience"
import { serveAdmin } from "./adminServer.ts"
import { down, type Line, observed, quickBreaker, times } from "./support.ts"

const token = "correct-horse-battery"
const post = (bearer = token) => ({ method: "POST", headers: { authorization: `Bearer ${bearer}` } })
const risk = Policy.make({ name: "risk", circuitBreaker: quickBreaker, bulkhead: { maxConcurrent: 30 } })

describe("admin routes", () => {
  it.effect("give every policy's state and recent events, its metrics, and health details", () =>
    Effect.gen(function* () {
      const { request } = yield* serveAdmin()
      const policy = yield* risk
      yield* WorkQueue.make({ name: "exports", workers: 2 })
      expect((yield* request("/resilience/health")).json.status).toBe("up")
      yield* times(5, policy.protectWith({ key: "eu" })(down))

      const events = [{ type: "Transition" }, { type: "Refused", count: 2 }]
      expect((yield* request("/resilience")).json).toMatchObject({
        policies: [
          {
            name: "risk",
            circuitBreaker: { state: "Open" },
            bulkhead: { limit: 30 },
            keysNotClosed: [{ key: "eu", state: "Open" }],
            events
          }
        ],
        components: [{ kind: "WorkQueue", name: "exports", workers: 2 }],
        events
      })
      expect(yield* request("/resilience/health")).toMatchObject({
        status: 200,
        json: { status: "degraded", breakers: [{ name: "risk", state: "Open", failureRate: 1 }] }
      })
      expect((yield* request("/metrics")).text).toContain('resilience_circuitbreaker_state{name="risk",state="open"} 1')
    }).pipe(Effect.provide(observed()))
  )

  for (const errorMessages of [undefined, true]) {
    it.effect(errorMessages ? "show error messages when asked to" : "keep error messages out by default", () =>
      Effect.gen(function* () {
        const { request } = yield* serveAdmin({ errorMessages })
        const policy = yield* risk
        yield* times(3, policy.protectWith({ key: "a" })(down))
        yield* times(3, policy.protectWith({ key: "b" })(Effect.fail("card 4222")))
        yield* times(3, policy.protectWith({ key: "c" })(Effect.fail({ name: "card 4333" })))
        yield* TestClock.adjust("1 second")
        for (const path of ["/resilience", "/resilience/view"]) {
          const { text } = yield* request(path)
          expect(text).toContain("Down")
          expect([...new Set(text.match(/card \d+/g))].sort()).toEqual(errorMessages ? ["card 4111", "card 4222"] : [])
        }
      }).pipe(Effect.provide(observed()))
    )
  }

  it.effect("stop reporting a key that opened and was never called again", () =>
    Effect.gen(function* () {
      const { request } = yield* serveAdmin()
      const policy = yield* risk
      yield* times(3, policy.protectWith({ key: "gone" })(down))
      yield* TestClock.adjust("10 minutes")
      expect((yield* request("/resilience")).json.policies[0].keysNotClosed).toMatchObject([{ state: "HalfOpen" }])
      yield* TestClock.adjust("10 seconds")
      expect((yield* request("/resilience")).json.policies[0].keysNotClosed).toEqual([])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("can be put under a path", () =>
    Effect.gen(function* () {
      const { request } = yield* serveAdmin({ path: "/admin" })
      const statuses = yield* Effect.forEach(["/admin", "/admin/", "/admin/metrics", "/metrics"], (path) =>
        request(path)
      )
      expect(statuses.map(({ status }) => status)).toEqual([200, 200, 200, 404])
    }).pipe(Effect.provide(observed()))
  )
})

describe("forcing a breaker", () => {
  it.effect("is off without a token", () =>
    Effect.gen(function* () {
      const { request } = yield* serveAdmin()
      const policy = yield* risk
      for (const bearer of [token, "", "undefined"]) {
        expect((yield* request("/resilience/force?name=risk&state=open", post(bearer))).status).toBe(403)
      }
      expect(yield* policy.circuitBreaker.state).toBe("Closed")
    }).pipe(Effect.provide(observed()))
  )

  it.effect("sets it open, closed and automatic, and is logged", () => {
    const lines: Array<Line> = []
    return Effect.gen(function* () {
      const { request } = yield* serveAdmin({ token: Redacted.make(token) })
      const policy = yield* risk
      for (const [state, entered] of Object.entries({ open: "ForcedOpen", closed: "Disabled", automatic: "Closed" })) {
        expect((yield* request(`/resilience/force?name=risk&state=${state}`, post())).json.state).toBe(entered)
        expect(yield* policy.circuitBreaker.state).toBe(entered)
        expect(lines.at(-1)).toMatchObject({ level: "Warn", policy: "risk", state, remoteAddress: "127.0.0.1" })
      }
    }).pipe(Effect.provide(observed({ logs: false }, lines)))
  })

  it.effect("can be for one key, and for a shared breaker by its user's name", () =>
    Effect.gen(function* () {
      const { request } = yield* serveAdmin({ token })
      const { circuitBreaker: keyed } = yield* risk
      const shared = yield* CircuitBreaker.make({ name: "db" })
      yield* Policy.make({ name: "reads & writes", circuitBreaker: shared })
      yield* request("/resilience/force?name=risk&state=open&key=eu", post())
      yield* request("/resilience/force?name=reads%20%26%20writes&state=open", post())
      const states = yield* Effect.all([keyed.forKey("eu").state, keyed.forKey("us").state, shared.state])
      expect(states).toEqual(["ForcedOpen", "Closed", "ForcedOpen"])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("refuses to be for one key where the calls of a shared breaker would not notice", () =>
    Effect.gen(function* () {
      const { request } = yield* serveAdmin({ token })
      const outcomes = yield* Effect.forEach([false, true], (perKey) =>
        Effect.gen(function* () {
          const circuitBreaker = yield* CircuitBreaker.make({ name: "db", perKey })
          const policy = yield* Policy.make({ name: "reads", circuitBreaker })
          const { status } = yield* request("/resilience/force?name=reads&state=open&key=eu", post())
          return [status, yield* Effect.isFailure(policy.protectWith({ key: "eu" })(Effect.void))]
        }).pipe(Effect.scoped)
      )
      expect(outcomes).toEqual([
        [409, false],
        [200, true]
      ])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("reaches a policy past maxPolicies, as the health details do", () =>
    Effect.gen(function* () {
      const { request } = yield* serveAdmin({ token })
      yield* Effect.andThen(Policy.make({ name: "first" }), risk)
      yield* request("/resilience/force?name=risk&state=open", post())
      expect((yield* request("/resilience/health")).json).toMatchObject({
        status: "degraded",
        problems: [{ name: "risk", label: "Forced open" }],
        breakers: [{ name: "risk", state: "ForcedOpen" }]
      })
    }).pipe(Effect.provide(observed({ maxPolicies: 1 })))
  )

  it.effect("changes nothing for a wrong token, name, state or parameter", () =>
    Effect.gen(function* () {
      const { request } = yield* serveAdmin({ token })
      const policy = yield* risk
      const answers = yield* Effect.all([
        request("/resilience/force?name=risk&state=open", { method: "POST" }),
        request("/resilience/force?name=risk&state=open", post(`${token}!`)),
        request("/resilience/force?name=risk&state=open", {
          method: "POST",
          headers: { ...post().headers, "sec-fetch-site": "cross-site" }
        }),
        request("/resilience/force?name=risk&state=open", { ...post(), method: "GET" }),
        request("/resilience/force?name=rsik&state=open", post()),
        request("/resilience/force?name=risk&state=ajar", post()),
        request("/resilience/force?name=risk&state=open&kee=eu", post()),
        request("/resilience/force?name=risk&state=open&key=", post())
      ])
      expect(answers.map(({ status }) => status)).toEqual([401, 401, 403, 404, 404, 400, 400, 400])
      expect(yield* policy.circuitBreaker.state).toBe("Closed")
    }).pipe(Effect.provide(observed()))
  )

  it.effect("refuses a short token at start-up, without printing it", () =>
    Effect.gen(function* () {
      for (const short of ["", "hunter2"]) {
        const { message } = yield* Effect.flip(serveAdmin({ token: short }))
        expect(message).toContain("16 or more")
        expect(message).not.toContain("hunter2")
      }
    }).pipe(Effect.provide(observed()))
  )
})
