// What a protected stream, a consumer and a work queue add to the same work done bare.
import { type Cause, Effect, Fiber, Queue, Stream } from "effect"
import { Consumer, Policy, ResilientStream, WorkQueue } from "effect-resilience"
import { median } from "./median.ts"

const count = 20_000
const rounds = 9

type Work = Effect.Effect<unknown, unknown>

const nanosEach = Effect.fnUntraced(function* (work: Work) {
  const start = performance.now()
  yield* work
  return ((performance.now() - start) * 1e6) / count
})

const typical = (values: ReadonlyArray<number>): string => Math.round(median(values)).toLocaleString("en")

const row = Effect.fnUntraced(function* (title: string, bare: Work, ours: Work) {
  const pairs = yield* Effect.replicateEffect(Effect.all([nanosEach(bare), nanosEach(ours)]), rounds)
  console.log(`| ${title} | ${typical(pairs.map(([bare]) => bare))} | ${typical(pairs.map(([, ours]) => ours))} |`)
})

const suspend = Effect.promise(async () => 1)
const repeat = (work: Work): Work => Effect.replicateEffect(work, count, { discard: true })

const fullQueue = Effect.gen(function* () {
  const queue = yield* Queue.unbounded<number, Cause.Done>()
  yield* Queue.offerAll(queue, Array(count).keys())
  yield* Queue.end(queue)
  return queue
})

const main = Effect.gen(function* () {
  const policy = yield* Policy.make({ name: "bench", idempotent: true, retry: {}, circuitBreaker: {}, bulkhead: {} })
  const jobs = yield* WorkQueue.make({ name: "bench", workers: 100, maxQueue: count })
  const long = Stream.take(Stream.fromEffectRepeat(suspend), count)
  const short = Stream.fromEffect(suspend)
  const drainProtected = (stream: Stream.Stream<number>): Work =>
    Stream.runDrain(ResilientStream.protect(stream, policy))

  console.log(`Nanoseconds for each: the median of ${rounds} rounds.\n\n| | Bare | With effect-resilience |\n|-|-|-|`)
  yield* row("An element of a long stream", Stream.runDrain(long), drainProtected(long))
  yield* row("A stream of one element", repeat(Stream.runDrain(short)), repeat(drainProtected(short)))
  yield* row(
    "A message through a consumer",
    Effect.flatMap(fullQueue, (queue) => repeat(Effect.andThen(Queue.take(queue), suspend))),
    Effect.flatMap(fullQueue, (queue) =>
      Consumer.run(policy, { take: Queue.take(queue), handle: () => suspend, giveBack: () => Effect.void })
    )
  )
  yield* row(
    "A job, submitted and awaited (bare: a forked fiber)",
    Effect.flatMap(Effect.replicateEffect(Effect.forkChild(suspend), count), Fiber.joinAll),
    Effect.flatMap(Effect.replicateEffect(jobs.submit(suspend), count), (accepted) =>
      Effect.all(accepted.map((job) => job.await))
    )
  )
})

await Effect.runPromise(Effect.scoped(main))
