import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { ExportRoutes, Exports } from "../../examples/lab/exports.ts"
import { captureLogs, inMemory, json, post, settle } from "../layers/http/server/support.ts"

it.effect("of 26 exports at once, 5 run, 20 wait and one is refused", () =>
  Effect.gen(function* () {
    const { send } = yield* inMemory(ExportRoutes)
    const responses = yield* Effect.replicateEffect(send("/exports", post), 26, { concurrency: "unbounded" })
    const refused = responses.filter(({ status }) => status !== 202)
    expect(refused.map(({ status, headers }) => [status, headers.get("retry-after")])).toEqual([[503, "1"]])

    const locations = responses.flatMap(({ headers }) => headers.get("location") ?? [])
    const tally = Effect.forEach(locations, (location) => Effect.flatMap(send(location), json)).pipe(
      Effect.map((jobs) => Object.entries(Object.groupBy(jobs, ({ status }) => status))),
      Effect.map((groups) => Object.fromEntries(groups.map(([status, jobs]) => [status, jobs?.length])))
    )
    expect(yield* tally).toEqual({ running: 5, queued: 20 })

    yield* Effect.replicateEffect(Effect.andThen(settle, TestClock.adjust("2 seconds")), 5)
    expect(yield* tally).toEqual({ succeeded: 25 })
    expect((yield* send("/exports/unknown")).status).toBe(404)
  }).pipe(Effect.provide([Exports.layer, captureLogs().layer]))
)
