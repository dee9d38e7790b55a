// One batch against one quota, in virtual time.
import { Clock, Effect, Random } from "effect"
import { Policy } from "effect-resilience"
import { VirtualTime } from "../../src/simulator/internal/VirtualTime.ts"
import { bucket, fixedWindow, hints, slidingWindow } from "./quotas.ts"

export interface World {
  readonly kind: "window" | "sliding" | "bucket"
  /** Of the window, or the time that the bucket takes to fill. */
  readonly span: number
  readonly says: keyof typeof hints
  readonly calls?: number
  readonly perSecond?: number
  /** The quota from the time that half of the calls would ideally take. */
  readonly changesTo?: number
  readonly processes?: number
  /** In each process. */
  readonly concurrency?: number
  /** Default: drawn from 10 to 200 ms. */
  readonly latency?: number
  /** The share of calls that are refused whatever the pace. */
  readonly strayRefusals?: number
}

export interface Figures {
  readonly succeeded: number
  readonly refusals: number
  /** Over the calls divided by the quota. A quota that starts whole can bring it below 1. */
  readonly time: number
}

export const runBatch = (world: World, seed: number | string): Effect.Effect<Figures> => {
  const { kind, span, says, calls = 50_000, perSecond = 100, changesTo = perSecond, processes = 1 } = world
  const batch = Effect.gen(function* () {
    const [clock, random] = [yield* Clock.Clock, yield* Random.Random]
    const draw = (): number => random.nextDoubleUnsafe()
    const latency = world.latency ?? 10 * 20 ** draw()
    const quota =
      kind === "window" ? fixedWindow(span, draw()) : kind === "sliding" ? slidingWindow(span) : bucket(span)
    const half = (calls * 500) / perSecond
    let [succeeded, refusals] = [0, 0]

    const travel = Effect.suspend(() => Effect.sleep(Math.min(latency / 4, 40) * (0.5 + draw())))
    const call = Effect.gen(function* () {
      yield* travel
      const now = clock.currentTimeMillisUnsafe()
      const rate = now < half ? perSecond : changesTo
      const stray = draw() < (world.strayRefusals ?? 0)
      const verdict = stray ? { accepted: false, remaining: 1, nextIn: 0, wholeIn: 0 } : quota(now, rate)
      if (verdict.accepted) yield* Effect.sleep(latency * (0.25 + draw() / 2))
      else refusals++
      yield* travel
      const response = {
        status: verdict.accepted ? 200 : 429,
        headers: hints[says](verdict, (rate * span) / 1_000, now),
        // By this it reads as a response, as one of `fetch` does at many times the cost.
        arrayBuffer: () => {}
      }
      return yield* verdict.accepted ? Effect.succeed(response) : Effect.fail(response)
    })
    // The processes draw on one list of work, as consumers of a queue do.
    let left = calls
    const process = Effect.gen(function* () {
      const policy = yield* Policy.make({ ...Policy.batch, name: "batch", idempotent: true, timeout: "1 minute" })
      const one = Effect.match(policy.protect(call), { onSuccess: () => succeeded++, onFailure: () => 0 })
      const worker = Effect.whileLoop({ while: () => left-- > 0, body: () => one, step: () => {} })
      yield* Effect.replicateEffect(worker, world.concurrency ?? 50, { concurrency: "unbounded", discard: true })
    })
    yield* Effect.replicateEffect(process, processes, { concurrency: "unbounded", discard: true })
    return { succeeded, refusals, time: clock.currentTimeMillisUnsafe() / (half + (calls * 500) / changesTo) }
  })
  return new VirtualTime().run(batch.pipe(Effect.scoped, Effect.orDie, Random.withSeed(seed)), Effect.void)
}
