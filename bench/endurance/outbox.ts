// An outbox on SQLite, through outages and bad messages, with senders that leave. No accepted message may be lost.
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Effect, Layer, Schedule, Schema } from "effect"
import { Policy } from "effect-resilience"
import { Outbox, OutboxStore } from "effect-resilience/layers/outbox"
import { makeDice, type Part, plantedDefect, unlessZero, type Work, waysToLeave } from "./Part.ts"

/** The dependency rejects one message in this many. */
const messagesPerBadOne = 200
/** Fates are kept in a ring, so that they weigh the same all along. It is longer than any stretch of calls. */
const ringSize = 2 ** 20

export const outbox: Part = {
  calls: 100_000,
  callers: 40,
  time: "real",
  rest: 200,
  start: Effect.gen(function* () {
    const { chance, pick } = yield* makeDice
    const folder = yield* Effect.acquireRelease(
      Effect.sync(() => mkdtempSync(join(tmpdir(), "effect-resilience-"))),
      (folder) => Effect.sync(() => rmSync(folder, { recursive: true }))
    )
    const store = yield* Layer.build(
      OutboxStore.layerSqlite({ filename: join(folder, "outbox.sqlite"), pollEvery: 20 })
    )
    const policy = yield* Policy.make({
      name: "mail",
      timeout: 100,
      circuitBreaker: { openFor: 50 },
      bulkhead: { maxConcurrent: 30 }
    })
    const [accepted, arrived] = [new Uint8Array(ringSize), new Uint8Array(ringSize)]
    const broken = Effect.fail({ _tag: "Broken", status: 503 })
    let outage = false

    const deliver = (index: number): Work => {
      if (index % messagesPerBadOne === 0) return Effect.fail({ _tag: "Rejected", status: 422 })
      if (outage || chance() < 0.05) return pick<Work>([broken, broken, Effect.never, Effect.die(plantedDefect)])
      return Effect.delay(
        Effect.sync(() => arrived.fill(1, index % ringSize, (index % ringSize) + 1)),
        pick([0, 1, 5])
      )
    }
    const options = {
      name: "receipts",
      schema: Schema.Number,
      policy,
      deliver,
      concurrency: 16,
      schedule: Schedule.spaced(10)
    }
    const receipts = yield* Effect.provide(Outbox.make(options), store)

    const setOutage = (on: boolean) =>
      Effect.sync(() => {
        outage = on
      })
    const takeDeadLetters: Work = Effect.flatMap(receipts.deadLetters(), (letters) =>
      letters.length === 0
        ? Effect.void
        : Effect.andThen(
            Effect.forEach(letters, ({ key }) => {
              arrived[Number(key) % ringSize] = 1
              return receipts.discard(key)
            }),
            takeDeadLetters
          )
    )

    return {
      call: (index) => {
        const call = Effect.map(
          pick([receipts.send, receipts.send, receipts.enqueue])(index, { key: `${index}` }),
          ({ _tag }) => {
            accepted[index % ringSize] = 1
            return _tag
          }
        )
        return chance() < 0.1 ? pick(waysToLeave)(call) : call
      },
      disturb: Effect.acquireUseRelease(
        setOutage(true),
        () => Effect.sleep(300),
        () => setOutage(false)
      ),
      leftovers: Effect.gen(function* () {
        const { depth } = yield* Effect.repeat(Effect.delay(receipts.stats, 50), {
          until: ({ depth }) => depth === 0,
          times: 2_000
        })
        yield* takeDeadLetters
        const lost = accepted.reduce(
          (count, wasAccepted, at) => count + Number(wasAccepted > (arrived[at] as number)),
          0
        )
        accepted.fill(0)
        arrived.fill(0)
        return unlessZero({ "messages are still waiting": depth, "messages were lost": lost })
      })
    }
  })
}
