import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { InvalidPolicy } from "../../Errors.ts"
import { whole } from "../options/fields.ts"
import { decodeOptions } from "../options/problems.ts"
import type { BulkheadCounts, Compartment } from "./Compartment.ts"

export interface BulkheadSnapshot extends Readonly<BulkheadCounts> {
  /** Per key. */
  readonly limit: number
  readonly maxQueue: number
  /** The free permits of the busiest key. */
  readonly available: number
  /** Over all keys. */
  readonly inFlight: number
  readonly queued: number
  readonly keys: number
}

export const bulkheadSnapshot = ({ lanes, settings, counts }: Compartment): BulkheadSnapshot => {
  let busiest = lanes.unkeyed
  let inFlight = 0
  let queued = 0
  for (const lane of lanes.all()) {
    inFlight += lane.inFlight
    queued += lane.queued
    if (lane.limit - lane.inFlight < busiest.limit - busiest.inFlight) busiest = lane
  }
  const available = Math.max(0, busiest.limit - busiest.inFlight)
  return { ...counts, limit: busiest.limit, maxQueue: settings.maxQueue, available, inFlight, queued, keys: lanes.size }
}

export interface Controls {
  readonly snapshot: Effect.Effect<BulkheadSnapshot>
  /** Running calls keep their permits. Under a lower limit, none starts until enough have ended. An adaptive limit becomes fixed. */
  readonly resize: (maxConcurrent: number) => Effect.Effect<void, InvalidPolicy>
}

export const controlsOf = (bulkhead: Compartment): Controls => ({
  snapshot: Effect.sync(() => bulkheadSnapshot(bulkhead)),
  resize: (size) =>
    Result.match(decodeOptions(whole(1), size), {
      onSuccess: (maxConcurrent) =>
        Effect.uninterruptible(
          Effect.suspend(() => bulkhead.tune({ ...bulkhead.settings, maxConcurrent, adaptive: undefined }))
        ),
      onFailure: (found) => {
        const problems = found.map((problem) => ({ ...problem, option: "maxConcurrent" }))
        return Effect.fail(new InvalidPolicy({ policy: bulkhead.owner.name, problems }))
      }
    })
})
