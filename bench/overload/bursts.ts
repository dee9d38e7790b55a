// Worlds whose calls are not a steady stream, which is all that a scenario can give: bursts, fixed pools of workers, and a
// lull after the trouble. The dependency has room for everything, so nothing but the trouble makes a bare timeout fail.
import { Effect, Fiber, Random } from "effect"
import { Policy } from "effect-resilience"
import { families } from "../../src/simulator/internal/latency.ts"
import { VirtualTime } from "../../src/simulator/internal/VirtualTime.ts"
import { Dice } from "./Dice.ts"

/** Times are in milliseconds. A steady stream is a burst of one. */
type Traffic = { readonly workers: number; readonly pause: number } | { readonly burst: number; readonly every: number }

const troubles = ["none", "hang", "half hang", "500", "503", "half 503", "429", "quota", "4× slower"] as const

export interface BurstyWorld {
  readonly latency: number
  readonly timeout: number
  readonly idempotent: boolean
  readonly trouble: (typeof troubles)[number]
  readonly lasts: number
  readonly lull: number
  /** The latency after the trouble, as a multiple of that before. */
  readonly slowdownAfter: number
  readonly traffic: { readonly before: Traffic; readonly during: Traffic; readonly after: Traffic }
}

export const drawBurstyWorld = (seed: number): BurstyWorld => {
  const dice = new Dice(seed)
  const latency = dice.oneOf([5, 20, 50, 200])
  const drawTraffic = (): Traffic =>
    dice.oneOf<Traffic>([
      { workers: dice.oneOf([1, 4, 20, 60]), pause: 2 + latency * dice.oneOf([0.5, 2]) },
      { burst: 1, every: 1_000 / dice.oneOf([5, 30, 150]) },
      { burst: dice.oneOf([20, 100, 400]), every: dice.oneOf([700, 2_000, 5_000]) }
    ])
  const before = drawTraffic()
  const during = dice.chance(0.6) ? before : drawTraffic()
  return {
    latency,
    timeout: Math.max(200, latency * dice.oneOf([10, 20, 50])),
    idempotent: dice.chance(0.6),
    trouble: dice.oneOf(troubles),
    lasts: dice.oneOf([2_000, 8_000, 20_000]),
    lull: dice.oneOf([0, 0, 1_000, 5_000, 60_000]),
    slowdownAfter: dice.oneOf([1, 1, 1, 0.3, 3]),
    traffic: { before, during, after: dice.chance(0.5) ? during : drawTraffic() }
  }
}

const troubleFrom = 6_000
const afterFor = 7_000
/** Calls are not judged for this long after the trouble. */
const recoveryMillis = 1_000
/** Calls a second, in windows of a second. */
const quota = 20

const makeDependency = (world: BurstyWorld, time: VirtualTime, chance: () => number): Effect.Effect<void, unknown> => {
  const spread = families.lognormal.shape(families.lognormal.usualRatio)
  const answer = (slowdown: number) => Effect.sleep(slowdown * world.latency * spread(chance))
  const refuse = (status: number) => Effect.delay(Effect.fail({ status }), 2)
  const callsBySecond: Array<number> = []
  const inTrouble: Record<BurstyWorld["trouble"], () => Effect.Effect<void, unknown>> = {
    none: () => answer(1),
    hang: () => Effect.never,
    "half hang": () => (chance() < 0.5 ? Effect.never : answer(1)),
    "500": () => refuse(500),
    "503": () => refuse(503),
    "half 503": () => (chance() < 0.5 ? refuse(503) : answer(1)),
    "429": () => refuse(429),
    quota: () => {
      const second = Math.floor(time.now / 1_000)
      callsBySecond[second] = (callsBySecond[second] ?? 0) + 1
      return callsBySecond[second] > quota ? refuse(429) : answer(1)
    },
    "4× slower": () => answer(4)
  }
  return Effect.suspend(() => {
    if (time.now < troubleFrom) return answer(1)
    return time.now < troubleFrom + world.lasts ? inTrouble[world.trouble]() : answer(world.slowdownAfter)
  })
}

export type Tally = Record<"during" | "after", { calls: number; succeeded: number }>

export const runBurstyWorld = (world: BurstyWorld, patterns: Policy.Options, seed: number) => {
  const time = new VirtualTime()
  const run = Effect.gen(function* () {
    const { timeout, idempotent, traffic } = world
    const policy = yield* Policy.make({ ...patterns, name: "judged", timeout, idempotent })
    const random = yield* Random.Random
    const dependency = makeDependency(world, time, () => random.nextDoubleUnsafe())
    const tally: Tally = { during: { calls: 0, succeeded: 0 }, after: { calls: 0, succeeded: 0 } }
    const call = Effect.gen(function* () {
      const sinceEnd = time.now - troubleFrom - world.lasts
      const phase = sinceEnd >= recoveryMillis ? "after" : sinceEnd < 0 && time.now >= troubleFrom && "during"
      const succeeded = yield* Effect.isSuccess(policy.protect(dependency))
      if (!phase) return
      tally[phase].calls++
      if (succeeded) tally[phase].succeeded++
    })

    const fibers: Array<Fiber.Fiber<unknown>> = []
    const start = (count: number, work: Effect.Effect<unknown>) =>
      Effect.map(Effect.forkScoped(Effect.replicateEffect(work, count, { concurrency: count })), (fiber) =>
        fibers.push(fiber)
      )
    const offer = Effect.fnUntraced(function* (calls: Traffic, millis: number) {
      const until = time.now + millis
      const repeat = <R>(step: Effect.Effect<unknown, never, R>, pause: number) =>
        Effect.repeat(Effect.andThen(step, Effect.sleep(pause)), { while: () => time.now < until })
      if ("workers" in calls) yield* start(calls.workers, repeat(call, calls.pause))
      else yield* Effect.forkScoped(repeat(start(calls.burst, call), calls.every))
      yield* Effect.sleep(millis)
    })
    yield* offer(traffic.before, troubleFrom)
    yield* offer(traffic.during, world.lasts)
    yield* Effect.sleep(world.lull)
    yield* offer(traffic.after, afterFor)
    yield* Fiber.joinAll(fibers)
    return tally
  })
  return time.run(Random.withSeed(Effect.scoped(run), seed), Effect.void)
}
