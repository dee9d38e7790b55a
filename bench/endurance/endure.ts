// Runs one part in stretches. After each it rests, looks for what is still held, and weighs the heap.
import { Effect, Layer, Logger, Random } from "effect"
import { Extension } from "effect-resilience/extend"
import { Observability } from "effect-resilience/layers/observability"
import { VirtualTime } from "../../src/simulator/internal/VirtualTime.ts"
import { median } from "../median.ts"
import { heldBy, retainedCalls } from "./held.ts"
import { endingOf, type Part } from "./Part.ts"

const stretches = 20
/** The last quarter of the run may need this much more heap than the second, since compiled code still grows. */
const allowedGrowthMegabytes = 2

interface Options {
  readonly scale: number
  readonly seed: string
  readonly heaps: boolean
}

/** Buffers count, since a body that is kept would be outside the heap. They, and what finalizers hold, go a turn later. */
const megabytesInUse: Effect.Effect<number> = Effect.gen(function* () {
  globalThis.gc?.()
  yield* Effect.sleep(50)
  globalThis.gc?.()
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return (heapUsed + arrayBuffers) / 2 ** 20
})

const run = Effect.fnUntraced(function* (name: string, part: Part, options: Options) {
  const total = Math.ceil(part.calls * options.scale)
  const registry = yield* Extension.registry
  const load = yield* part.start
  const endings = new Map<string, number>()
  const faults = new Set<string>()
  const heaps: Array<number> = []
  let started = 0

  for (let stretch = 1; stretch <= stretches; stretch++) {
    const caller = Effect.gen(function* () {
      while (started < (total * stretch) / stretches) {
        const ending = endingOf(yield* Effect.exit(load.call(started++)))
        endings.set(ending, (endings.get(ending) ?? 0) + 1)
        yield* Effect.sleep(1)
      }
    })
    const calls = Effect.replicateEffect(caller, part.callers, { concurrency: "unbounded", discard: true })
    yield* Effect.raceFirst(calls, Effect.andThen(load.disturb ?? Effect.void, Effect.never))
    yield* Effect.sleep(part.rest)
    const leftovers = load.leftovers ? yield* load.leftovers : []
    for (const fault of [
      ...leftovers,
      ...registry.members.filter(Extension.isPolicy).flatMap((policy) => heldBy(policy, part.callers))
    ])
      faults.add(fault)
    heaps.push(yield* megabytesInUse)
    if (options.heaps) console.error(`${name}: ${heaps.at(-1)?.toFixed(2)} MB after ${started} calls`)
  }

  const quarter = stretches / 4
  const [early, late] = [median(heaps.slice(quarter, 2 * quarter)), median(heaps.slice(-quarter))]
  if (late - early > allowedGrowthMegabytes) faults.add("the heap grew")
  const unexpected = [...endings.keys()].filter((ending) => ending.startsWith("unexpected"))
  for (const fault of [...retainedCalls(), ...unexpected]) faults.add(fault)
  const commonestFirst = [...endings].sort(([, a], [, b]) => b - a).map(([ending, count]) => `${ending} ${count}`)
  const held = [...faults].join("; ") || "nothing"
  const cells = [name, started.toLocaleString("en"), early.toFixed(1), late.toFixed(1), held, commonestFirst.join(", ")]
  console.log(`| ${cells.join(" | ")} |`)
  return faults.size === 0
}, Effect.scoped)

/** Prints the part's row, and gives whether it passed. Metrics and events are on, and logs go nowhere. */
export const endure = (name: string, part: Part, options: Options): Promise<boolean> => {
  const observed = Layer.provideMerge(Observability.layer(), Logger.layer([]))
  const program = run(name, part, options).pipe(Effect.provide(observed), Random.withSeed(options.seed))
  return Effect.runPromise(part.time === "virtual" ? new VirtualTime().run(program, Effect.void) : program)
}
