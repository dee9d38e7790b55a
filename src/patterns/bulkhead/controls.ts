import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { InvalidPolicy } from "../../Errors.ts"
import { decodeOptions, whole } from "../../extend/Options.ts"
import type { Bulkhead, BulkheadSnapshot } from "./Bulkhead.ts"

export interface Controls {
  readonly snapshot: Effect.Effect<BulkheadSnapshot>
  /** Running calls keep their permits. Under a lower limit, none starts until enough have ended. An adaptive limit becomes fixed. */
  readonly resize: (maxConcurrent: number) => Effect.Effect<void, InvalidPolicy>
}

export const controlsOf = (bulkhead: Bulkhead): Controls => ({
  snapshot: Effect.sync(() => bulkhead.snapshot()),
  resize: (size) =>
    Result.match(decodeOptions(whole(1), size), {
      onSuccess: (maxConcurrent) =>
        Effect.uninterruptible(
          Effect.suspend(() => bulkhead.apply({ ...bulkhead.settings, maxConcurrent, adaptive: undefined }))
        ),
      onFailure: (found) => {
        const problems = found.map((problem) => ({ ...problem, option: "maxConcurrent" }))
        return Effect.fail(new InvalidPolicy({ policy: bulkhead.policy.name, problems }))
      }
    })
})
