// A million calls through the four-pattern stack in the simulator, beside the same calls under Effect's TestClock.
// TestClock gets a tenth of the calls and its time is scaled up; `npm run bench -- simulator full` gives it all.
import { execFileSync } from "node:child_process"
import { Effect, Fiber, Random } from "effect"
import { TestClock } from "effect/testing"
import { Policy } from "effect-resilience"
import { Simulator } from "effect-resilience/simulator"

const million = 1_000_000
const rate = 10_000
const failureRate = 0.01
const latencies = [5, 50, 1000]

const fourPatterns = Policy.make({
  name: "bench",
  idempotent: true,
  timeout: "30 seconds",
  retry: {},
  circuitBreaker: {},
  bulkhead: { maxConcurrent: 20_000 }
})

const inSimulator = (calls: number, mean: number) =>
  Simulator.run(fourPatterns, {
    duration: (calls / rate) * 1000,
    dependency: { latency: { distribution: "exponential", mean }, failures: { rate: failureRate } },
    load: { rate }
  }).pipe(Effect.map(({ succeeded }) => succeeded))

const exponentialSleep = (mean: number) => Effect.flatMap(Random.next, (x) => Effect.sleep(-mean * Math.log(1 - x)))

// It does less than the simulator: no worker pool, and no figure but the count of successes.
const underTestClock = Effect.fnUntraced(
  function* (calls: number, mean: number) {
    const policy = yield* fourPatterns
    let succeeded = 0
    const attempt = exponentialSleep(mean).pipe(
      Effect.andThen(Random.next),
      Effect.flatMap((x) => (x < failureRate ? Effect.fail("down") : Effect.sync(() => succeeded++)))
    )
    const arrive = Effect.andThen(
      exponentialSleep(1000 / rate),
      Effect.forkDetach(Effect.ignore(policy.protect(attempt)))
    )
    const load = yield* Effect.forkChild(Effect.replicateEffect(arrive, calls, { discard: true }))
    yield* TestClock.adjust("1 hour")
    yield* Fiber.join(load)
    return succeeded
  },
  Effect.scoped,
  Random.withSeed(1),
  Effect.provide(TestClock.layer())
)

const engines = { simulator: inSimulator, testClock: underTestClock }

/** Each run has a process of its own, so that its peak memory is its own. */
const measure = (engine: keyof typeof engines, calls: number, mean: number): { seconds: number; megabytes: number } =>
  JSON.parse(
    execFileSync(process.execPath, [
      ...process.execArgv,
      import.meta.filename,
      engine,
      `${calls}`,
      `${mean}`
    ]).toString()
  )

const [mode, calls, mean] = process.argv.slice(2)
if (mode === "simulator" || mode === "testClock") {
  // Warmed up first, or scaling TestClock's time would multiply the compiler's too.
  await Effect.runPromise(engines[mode](10_000, Number(mean)))
  const start = performance.now()
  const succeeded = await Effect.runPromise(engines[mode](Number(calls), Number(mean)))
  const seconds = (performance.now() - start) / 1000
  if (succeeded < 0.98 * Number(calls)) throw new Error(`Only ${succeeded} of ${calls} calls succeeded in ${mode}`)
  console.log(JSON.stringify({ seconds, megabytes: process.resourceUsage().maxRSS / 1024 }))
} else {
  const share = mode === "full" ? 1 : 1 / 10
  console.log(`A million calls at ${rate} a second. Goals: under 30 s, under 500 MB, 10× less time than TestClock.\n`)
  console.log(
    `| In flight | Simulator | Peak memory | TestClock${share < 1 ? " (scaled up)" : ""} | Ratio |\n|-|-|-|-|-|`
  )
  for (const latency of latencies) {
    const ours = measure("simulator", million, latency)
    const theirs = measure("testClock", million * share, latency).seconds / share
    const cells = [
      (rate * latency) / 1000,
      `${ours.seconds.toFixed(1)} s`,
      `${ours.megabytes.toFixed(0)} MB`,
      `${theirs.toFixed(0)} s`,
      `${(theirs / ours.seconds).toFixed(1)}×`
    ]
    console.log(`| ${cells.join(" | ")} |`)
  }
}
