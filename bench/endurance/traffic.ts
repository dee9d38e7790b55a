// Calls that end in every way, from callers that leave in every way, under settings that keep changing.
import { Effect } from "effect"
import { type Policy, Priority, Timeout } from "effect-resilience"
import type { Extension, Options } from "effect-resilience/extend"
import { type Load, makeDice, plantedDefect, unlessZero, type Work, waysToLeave } from "./Part.ts"

export interface Subject {
  readonly engine: Extension.Policy
  readonly protectWith: (options: Policy.CallOptions) => (work: Work) => Work
  readonly reloads: ReadonlyArray<Options.Written>
}

const callsBetweenReloads = 20_000
/** One call in this many has a key that has never been seen. */
const callsPerNewKey = 10

const ok = Effect.succeed("ok")
const overQuota = Effect.fail({ _tag: "OverQuota", status: 429 })
const failures: ReadonlyArray<Work> = [
  Effect.fail({ _tag: "Broken", status: 500 }),
  Effect.fail({ _tag: "Busy", status: 503 }),
  overQuota,
  Effect.die(plantedDefect),
  Effect.interrupt,
  Effect.sleep("10 seconds")
]

export const makeTraffic = Effect.fnUntraced(function* (subjects: ReadonlyArray<Subject>) {
  const { chance, pick } = yield* makeDice
  let running = 0
  let latest = 0
  let reloadAt = callsBetweenReloads

  const work: Work = Effect.suspend(() => {
    running++
    // Now and then an outage, so that breakers open, and a spent quota, so that throttles refuse.
    const phase = latest % 500_000
    const failing = phase % 50_000 < 4_000 ? 0.9 : 0.1
    const answer = phase > 400_000 ? overQuota : chance() < failing ? pick(failures) : ok
    const latency = pick([0, 0, 2, 5, 5, 10, 30])
    return Effect.onExitPrimitive(latency === 0 ? answer : Effect.delay(answer, latency), () => void running--)
  })

  const reload = Effect.suspend(() => {
    if (latest < reloadAt) return Effect.void
    reloadAt += callsBetweenReloads
    return Effect.forEach(subjects, ({ engine, reloads }) =>
      Effect.flatten(Effect.fromResult(engine.prepare(pick(reloads))))
    )
  })

  return {
    call: (index) => {
      latest = index
      const idempotent = chance() < 0.8
      const call = pick(subjects).protectWith({
        key: index % callsPerNewKey === 0 ? `key ${index}` : pick([undefined, "a", "b"]),
        tenant: pick([undefined, "x", "y", "y", `tenant ${index}`]),
        priority: pick([undefined, ...Priority.all]),
        cost: pick([1, 1, 0.5, 2]),
        ...(chance() < 0.1 && { actualCost: () => pick([0, 3, undefined]) }),
        coalesce: idempotent && chance() < 0.1 ? pick([1, index]) : undefined,
        idempotent
      })(work)
      return chance() < 0.1 ? pick(waysToLeave)(call) : Timeout.after(call, 200)
    },
    disturb: Effect.forever(Effect.delay(reload, 50)),
    leftovers: Effect.sync(() => unlessZero({ "attempts are still running": running }))
  } satisfies Load
})
