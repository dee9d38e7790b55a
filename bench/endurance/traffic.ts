// Calls that end in every way, from callers that leave in every way.
import { Cause, Effect, Exit, Fiber, Random } from "effect"
import { Deadline, Priority, Timeout } from "effect-resilience"
import type { Subject, Work } from "./subjects.ts"

const bug = new Error("a planted defect")
const ok = Effect.succeed("ok")
const overQuota = Effect.fail({ _tag: "OverQuota", status: 429 })
const failures: ReadonlyArray<Work> = [
  Effect.fail({ _tag: "Broken", status: 500 }),
  Effect.fail({ _tag: "Busy", status: 503 }),
  overQuota,
  Effect.die(bug),
  Effect.interrupt,
  Effect.sleep("10 seconds")
]

const endingOf = (exit: Exit.Exit<unknown, unknown>): string => {
  if (Exit.isSuccess(exit)) return String(exit.value ?? "ok")
  const defect = exit.cause.reasons.find((reason) => Cause.isDieReason(reason) && reason.defect !== bug)
  if (defect) return `unexpected: ${Cause.pretty(exit.cause)}`
  if (Cause.hasDies(exit.cause)) return "defect"
  return Cause.hasFails(exit.cause) ? (Cause.squash(exit.cause) as { _tag: string })._tag : "interrupted"
}

export const makeTraffic = Effect.fnUntraced(function* (subjects: ReadonlyArray<Subject>, calls: number, keys: number) {
  const random = yield* Random.Random
  const chance = () => random.nextDoubleUnsafe()
  const pick = <A>(choices: ReadonlyArray<A>) => choices[Math.floor(chance() * choices.length)] as A
  let running = 0
  let newKeys = 0

  const work: Work = Effect.suspend(() => {
    running++
    // Now and then an outage, so that breakers open, and a spent quota, so that throttles refuse.
    const phase = traffic.started % 500_000
    const failing = phase % 50_000 < 4_000 ? 0.9 : 0.1
    const answer = phase > 400_000 ? overQuota : chance() < failing ? pick(failures) : ok
    const latency = pick([0, 0, 2, 5, 5, 10, 30])
    return Effect.onExitPrimitive(latency === 0 ? answer : Effect.delay(answer, latency), () => void running--)
  })

  const leaving: ReadonlyArray<(call: Work) => Work> = [
    Deadline.within(8),
    Timeout.after(4),
    (call) => Effect.flatMap(Effect.forkChild(call, { startImmediately: true }), Fiber.interrupt),
    (call) => Effect.raceFirst(call, Effect.delay(Effect.interrupt, 3))
  ]

  const traffic = {
    started: 0,
    endings: {} as Record<string, number>,
    distinctKeys: () => newKeys,
    call: (): Effect.Effect<void> => {
      const fresh = newKeys < (++traffic.started * keys) / calls
      const call = pick(subjects).protectWith({
        key: fresh ? `key ${newKeys++}` : pick([undefined, "a", "b"]),
        tenant: pick([undefined, "x", "y", "y", `tenant ${traffic.started}`]),
        priority: pick([undefined, ...Priority.all]),
        cost: pick([1, 1, 0.5, 2]),
        idempotent: chance() < 0.8
      })(work)
      const patient = Timeout.after(call, 200)
      return Effect.flatMap(Effect.exit(chance() < 0.1 ? pick(leaving)(call) : patient), (exit) => {
        const ending = endingOf(exit)
        traffic.endings[ending] = (traffic.endings[ending] ?? 0) + 1
        return Effect.sleep(1)
      })
    },
    leftovers: Effect.sync(
      (): ReadonlyArray<string> => [
        ...(running === 0 ? [] : [`${running} attempts are still running`]),
        ...Object.keys(traffic.endings).filter((ending) => ending.startsWith("unexpected"))
      ]
    )
  }
  return traffic
})
