import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Adapter } from "../../src/extend/index.ts"
import { Balancer, NoTargets, Policy, ResilientStream } from "../../src/index.ts"

describe("Balancer", () => {
  it.effect("gives an attempt's target to a call, an adapter and a stream", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make({
        ...Policy.adaptive,
        name: "b",
        idempotent: true,
        targets: [{ id: 1 }],
        label: ({ id }) => `n${id}`
      })
      expect(yield* balancer.call(({ id }) => Effect.succeed(id))).toBe(1)
      const attempt = yield* Adapter.run(balancer, Effect.succeed)
      expect(balancer.targetOf(attempt).id).toBe(1)
      const stream = ResilientStream.protect(Stream.fromEffect(balancer.target), balancer)
      expect(yield* Stream.runCollect(stream)).toEqual([{ id: 1 }])
      expect((yield* balancer.snapshot).balancer.targets).toMatchObject([{ label: "n1", attempts: 3, inFlight: 0 }])
      expect(yield* balancer.circuitBreaker.state).toBeDefined()
    })
  )

  it.effect("is a service, with targets from a stream", () => {
    class Empty extends Balancer.Service<Empty>()("empty", { targets: Stream.succeed<Array<string>>([]) }) {}
    return Effect.gen(function* () {
      expect(yield* Effect.flip(Empty.call((target) => Effect.succeed(target.length)))).toBeInstanceOf(NoTargets)
    }).pipe(Effect.provide(Empty.layer))
  })
})
