import { expect } from "@effect/vitest"
import { Effect, Fiber, Random, Stream } from "effect"
import { Balancer, Policy } from "../../../../src/index.ts"
import { boom, pick, range, resultOf, simulated, status, tally } from "../../../support/harness.ts"

const names = ["a", "b", "c", "d", "e", "f"]
const answers = [
  Effect.void,
  Effect.void,
  boom,
  status(503),
  Effect.never,
  Effect.fail({ status: 429, code: "insufficient_quota" })
]

for (const seed of range(3)) {
  simulated(`lists, failures and interruptions at random leak nothing and repeat no write (${seed})`, function* () {
    let calm = false
    const behaviour = new Map<string, Effect.Effect<unknown, unknown>>()
    const change = Effect.gen(function* () {
      if (calm) return names.slice(0, 3)
      behaviour.set(yield* pick(names), yield* pick(answers))
      return yield* Effect.filter(names, () => Effect.map(Random.next, (chance) => chance < 0.8))
    })
    const lists = Stream.mapEffect(Stream.tick(300), () => change)
    const options = { ...Policy.adaptive, name: "churn", idempotent: true, timeout: 200, balancer: { ejectFor: 100 } }
    const balancer = yield* Balancer.make({ ...options, targets: lists, standby: ["f"] })
    const work = (target: string) => Effect.delay((calm ? undefined : behaviour.get(target)) ?? Effect.void, 20)
    let mostWrites = 0
    const calls = []
    for (const index of range(1500)) {
      let writes = 0
      const write = balancer.callWith({ idempotent: false })((target) => {
        mostWrites = Math.max(mostWrites, ++writes)
        return work(target)
      })
      const call = Effect.timeoutOption(index % 3 === 0 ? write : balancer.call(work), yield* pick([5, 30, 5000]))
      calls.push(yield* Effect.forkChild(resultOf(call)))
      yield* Effect.sleep(5)
    }
    expect(tally(yield* Fiber.joinAll(calls)).defect).toBeUndefined()
    expect(mostWrites).toBe(1)
    calm = true
    for (const _ of range(300)) yield* Effect.andThen(Effect.sleep(200), resultOf(balancer.call(work)))
    const snapshot = yield* balancer.snapshot
    expect(snapshot.balancer.targets).toMatchObject(range(4).map(() => ({ inFlight: 0 })))
    expect(snapshot.balancer).toMatchObject({ size: 4, ejected: 0 })
    expect(snapshot.bulkhead).toMatchObject({ inFlight: 0, queued: 0 })
    expect(snapshot.bulkhead?.keys).toBeLessThanOrEqual(4)
  })
}
