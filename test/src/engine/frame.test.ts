import { describe, expect } from "@effect/vitest"
import { Bulkhead } from "effect-resilience"
import { engineOf } from "../../../src/engine/handle.ts"
import * as H from "../../support/harness.ts"

describe("a Layer's step that throws", () => {
  H.test("is the call's defect, and the stages around it still give back what they hold", function* () {
    const bulkhead = yield* Bulkhead.make()
    engineOf(bulkhead).patterns.bulkhead?.slot.decorate(
      (inner) => (call, next) =>
        inner(call, () =>
          call.after(next(call), () => {
            throw new Error("bug")
          })
        )
    )
    expect(yield* H.resultOf(bulkhead.protect(H.ok))).toBe("defect")
    expect((yield* bulkhead.snapshot).inFlight).toBe(0)
  })
})
