// A WorkQueue over real threads. Its workers are fibers, which share the event loop, so a job that computes for a
// second would stop every request for a second. Here each job lends its work to a thread, and only waits.
import { once } from "node:events"
import { Worker } from "node:worker_threads"
import { type Duration, Effect, Pool, Schema, type Scope } from "effect"
import { type BulkheadFull, type InvalidPolicy, type TimedOut, Timeout, WorkQueue } from "effect-resilience"

export class ThreadFailed extends Schema.TaggedError<ThreadFailed>()("ThreadFailed", { cause: Schema.Defect() }) {}

export interface PrimeCounter {
  readonly queue: WorkQueue.WorkQueue<number, ThreadFailed | TimedOut>
  /** Starts a job that counts the primes below a number. */
  readonly submit: (below: number) => Effect.Effect<WorkQueue.Job<number, ThreadFailed | TimedOut>, BulkheadFull>
}

const startThread = Effect.acquireRelease(
  Effect.tryPromise({
    try: async () => {
      const thread = new Worker(new URL("./primes.worker.ts", import.meta.url))
      // A job hears of its thread's error by itself. With no listener at all, a late one would end the process.
      await once(
        thread.on("error", () => {}),
        "online"
      )
      return thread
    },
    catch: (cause) => new ThreadFailed({ cause })
  }),
  (thread) => Effect.promise(() => thread.terminate())
)

const ask = (thread: Worker, below: number): Effect.Effect<number, ThreadFailed> =>
  Effect.tryPromise({
    try: async (signal) => {
      thread.postMessage(below)
      const [count] = await once(thread, "message", { signal })
      return count as number
    },
    catch: (cause) => new ThreadFailed({ cause })
  })

export const makePrimeCounter = (options: {
  readonly threads: number
  readonly timeout: Duration.Input
}): Effect.Effect<PrimeCounter, InvalidPolicy, Scope.Scope> =>
  Effect.gen(function* () {
    // The pool is made first, so that it closes after the queue has drained. With a thread per worker, no job waits for it.
    const pool = yield* Pool.make({ acquire: startThread, size: options.threads })
    const queue = yield* WorkQueue.make<number, ThreadFailed | TimedOut>({
      name: "primes",
      workers: options.threads,
      maxQueue: 20
    })
    // Interruption cannot reach into a thread. One whose job did not finish is terminated, and the pool replaces it.
    const count = (below: number) =>
      Pool.use(pool, (thread) => Effect.onError(ask(thread, below), () => Pool.invalidate(pool, thread)))
    return { queue, submit: (below) => queue.submit(Timeout.after(count(below), options.timeout)) }
  })
