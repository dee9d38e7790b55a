import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { describeDatabases } from "../../support/databases.ts"
import { eventually, ids, outboxTo, status, testsOn, until } from "./support.ts"

describeDatabases("an outbox whose account is refused", (database) => {
  const test = testsOn(database)

  for (const [what, answer] of [
    ["a 401", { status: 401 }],
    ["a quota that is exhausted", { status: 429, error: { code: "insufficient_quota" } }]
  ] as const) {
    test(`makes no dead letter of ${what}, however long it lasts`, function* () {
      let refused = 0
      const post = () => (refused++ < 12 ? Effect.fail(answer) : Effect.void)
      const { enqueue, drained } = yield* outboxTo(status(200), { post, policy: {}, maxAttempts: 2 })
      yield* enqueue(ids(1))
      expect([(yield* drained).deadLetters, refused]).toEqual([0, 13])
    })
  }

  test("gives up on a message that gets a 401 while others are delivered", function* () {
    const { outbox, enqueue } = yield* outboxTo((response, id) => status(id ? 200 : 401)(response), { maxAttempts: 2 })
    yield* enqueue([0])
    yield* eventually(Effect.andThen(outbox.send(1), outbox.stats), ({ deadLetters }) => deadLetters === 1)
    expect(yield* outbox.deadLetters()).toMatchObject([{ attempts: 2, lastFailure: expect.stringContaining("401") }])
  })

  test("stores a write that met a conflict, and delivers it", function* () {
    let calls = 0
    const conflict = Object.assign(new Error("could not serialize access"), { code: "40001", severity: "ERROR" })
    const post = () => (calls++ < 2 ? Effect.fail(conflict) : Effect.void)
    const { outbox, policy, drained } = yield* outboxTo(status(200), { post })
    expect((yield* outbox.send(1))._tag).toBe("Accepted")
    expect([(yield* drained).deadLetters, calls, (yield* policy.snapshot).circuitBreaker?.failed]).toEqual([0, 3, 0])
  })

  test("under Policy.batch, stores instead of waiting, and spends no attempt on a 429", function* () {
    let [calls, answer] = [0, { status: 429, headers: { "retry-after-ms": "150" } } as ResponseInit]
    // It answers with no socket, since an attempt that met the short timeout would be spent.
    const post = () =>
      Effect.sync(() => {
        calls++
        return new Response(null, answer)
      })
    const policy = { ...Policy.batch, timeout: 400 }
    const { outbox, drained } = yield* outboxTo(status(200), { post, policy, maxAttempts: 1 })
    expect((yield* outbox.send(1))._tag).toBe("Accepted")
    const before = calls
    yield* until(() => calls > before + 1)
    answer = { status: 200, headers: {} }
    expect((yield* drained).deadLetters).toBe(0)
  })
})
