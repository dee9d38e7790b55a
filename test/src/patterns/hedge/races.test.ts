import { expect } from "@effect/vitest"
import { Deferred, Effect } from "effect"
import { Policy } from "effect-resilience"
import { Pattern } from "effect-resilience/extend"
import * as H from "../../../support/harness.ts"

const make = (options = {}) => Policy.make({ name: "p", idempotent: true, hedge: { after: 10 }, ...options })

H.test("a hedge is stopped even if the race ends while it is starting", function* () {
  const answer = yield* Deferred.make<string>()
  const peer = H.dependency(Deferred.await(answer), Effect.andThen(Deferred.succeed(answer, "ok"), Effect.never))
  const call = yield* H.start((yield* make()).protect(peer.call))
  yield* H.advance(10)
  expect([call.result, peer.inFlight]).toEqual(["ok", 0])
})

H.test("a guard whose `hasSpare` throws costs the hedge, and stops no timer", function* () {
  const hasSpare = () => {
    throw new Error("broken")
  }
  const broken = Pattern.guard({ name: "broken", make: () => ({ enter: () => undefined, hasSpare }) })
  const policy = yield* make({ timeout: 100, patterns: [broken()] })
  expect((yield* H.finish(policy.protect(Effect.never))).ended).toEqual(["TimedOut", 100])
})
