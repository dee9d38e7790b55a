import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { HttpClient } from "effect/http"
import { describeDatabases } from "../../support/databases.ts"
import { eventually, ids, outboxTo, status, testsOn, until } from "./support.ts"

const poison = 30
const policy = { circuitBreaker: { openFor: 100 } }

describeDatabases("an outbox with a breaker", (database) => {
  const test = testsOn(database)
  const failingThePoison = (code: number) =>
    outboxTo((response, id) => status(id < poison ? code : 200)(response), { policy, maxAttempts: 3 })

  test("delivers what waits behind 30 messages that get a 500, and those end as dead letters", function* () {
    const { outbox, receiver, enqueue, policy, drained } = yield* failingThePoison(500)
    yield* policy.circuitBreaker?.forceOpen ?? Effect.void
    yield* enqueue(ids(poison + 150))
    yield* policy.circuitBreaker?.reset ?? Effect.void
    const good = () => receiver.posts.filter((id) => id >= poison && id < 1_000)
    yield* until(() => good().length >= 150)
    // One slow failure lets all the good messages go first. Only later successes then show that the rest are to blame.
    yield* eventually(Effect.andThen(outbox.send(1_000), outbox.stats), ({ deadLetters }) => deadLetters >= poison)
    expect([(yield* drained).deadLetters, good().length]).toEqual([poison, 150])
    expect((yield* outbox.send(1_000))._tag).toBe("Delivered")
  })

  test("lets other calls close a breaker that bad messages opened, and keeps it closed", function* () {
    const { outbox, receiver, enqueue, policy } = yield* failingThePoison(500)
    yield* enqueue(ids(poison))
    yield* eventually(policy.snapshot, ({ circuitBreaker }) => circuitBreaker?.state !== "Closed")
    const otherCall = Effect.isSuccess(policy.protect(HttpClient.post(`${receiver.url}/1000`)))
    yield* eventually(
      Effect.andThen(otherCall, policy.snapshot),
      ({ circuitBreaker }) => circuitBreaker?.state === "Closed"
    )
    const served: Array<boolean> = []
    const callAndCount = Effect.andThen(
      Effect.map(otherCall, (ok) => served.push(ok)),
      outbox.stats
    )
    yield* eventually(callAndCount, ({ deadLetters }) => deadLetters === poison)
    expect(served).not.toContain(false)
  })

  for (const code of [500, 503]) {
    test(`makes no dead letter of an outage of ${code}s, though its own waits let the breaker forget it`, function* () {
      const policy = { circuitBreaker: { window: { consecutive: 3 }, openFor: 1, forgetAfter: 1 } }
      const { outbox, receiver, enqueue, drained } = yield* outboxTo(status(code), { policy, maxAttempts: 4 })
      yield* enqueue([1])
      yield* eventually(outbox.stats, ({ deadLetters }) => deadLetters > 0 || receiver.posts.length > 8)
      receiver.answer = status(200)
      expect((yield* drained).deadLetters).toBe(0)
    })

    test(`makes no dead letter of an outage that answers ${code} and starts after a success`, function* () {
      const { outbox, receiver, enqueue, drained } = yield* outboxTo(status(200), { policy, maxAttempts: 4 })
      yield* outbox.send(1_000)
      receiver.answer = status(code)
      yield* enqueue(ids(6))
      yield* until(() => receiver.posts.length > 6 * 5)
      receiver.answer = status(200)
      expect((yield* drained).deadLetters).toBe(0)
    })
  }
})
