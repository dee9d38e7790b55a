// What observability adds to the four-pattern stack. Each set-up runs in processes of its own, in turns.
import { execFileSync } from "node:child_process"
import { fileURLToPath } from "node:url"
import { Duration, Effect, Layer } from "effect"
import { HttpRouter } from "effect/http"
import { PrometheusMetrics } from "effect/observability"
import { Policy } from "effect-resilience"
import { Admin, Observability } from "effect-resilience/layers/observability"
import { call, type Workload, withEffect } from "./calls/contestant.ts"
import { median } from "./median.ts"

const stack = {
  idempotent: true,
  bulkhead: { maxConcurrent: 1_000_000 },
  circuitBreaker: {},
  retry: {},
  timeout: "10 seconds"
} as const

const percent: Intl.NumberFormat = new Intl.NumberFormat("en", { style: "percent", signDisplay: "always" })

const nanosPerCall = async (workload: Workload, calls = 5_000): Promise<number> => {
  const start = process.threadCpuUsage()
  await workload(calls, 1)
  const { user, system } = process.threadCpuUsage(start)
  return ((user + system) * 1000) / calls
}

const on = Observability.layer({ logs: false })

const setUps: Record<string, Layer.Layer<never, unknown>> = {
  Off: Layer.empty,
  On: on,
  "On, with the dashboard": Admin.layer().pipe(Layer.provide(HttpRouter.layer), Layer.provideMerge(on))
}

const paths = ["Success", "Success in a span", "Refusal"]
const turns = 3

const inSpan = <A, E>(effect: Effect.Effect<A, E>) => Effect.withSpan(effect, "request", { captureStackTrace: false })

/** Less the same call with no policy. A refused call never runs, so there nothing is subtracted. */
const overheadOf = async (setUp: string, path: string): Promise<number> => {
  const build = Effect.gen(function* () {
    const policy = yield* Policy.make({ name: "stack", ...stack })
    if (path === "Success") return () => policy.protect(call)
    if (path === "Success in a span") return () => inSpan(policy.protect(call))
    yield* policy.circuitBreaker.forceOpen
    return () => Effect.flip(policy.protect(call))
  })
  const { bare, guarded } = await withEffect(build, setUps[setUp])()
  const baseline =
    path === "Success in a span" ? (await withEffect(Effect.succeed(() => inSpan(call)))()).guarded : bare
  const rounds: Array<number> = []
  for (let round = 0; round < 35; round++) {
    rounds.push((await nanosPerCall(guarded)) - (path === "Refusal" ? 0 : await nanosPerCall(baseline)))
  }
  return median(rounds.slice(12))
}

const timeScrape = Effect.gen(function* () {
  for (let i = 0; i < 200; i++) yield* Policy.make({ name: `policy ${i}`, ...stack })
  const runs = yield* Effect.replicateEffect(Effect.timed(PrometheusMetrics.format()), 11)
  return median(runs.map(([duration]) => Duration.toMillis(duration)))
}).pipe(Effect.scoped, Effect.provide(on))

const printTable = async (): Promise<void> => {
  const script = [...process.execArgv, fileURLToPath(import.meta.url)]
  const names = Object.keys(setUps)
  console.log(
    `Overhead per call of bulkhead, breaker, retry and timeout, in ns of CPU time: the median of ${turns} processes.\n`
  )
  console.log(`| | ${names.join(" | ")} |\n|-|${"-|".repeat(names.length)}`)
  for (const path of paths) {
    const runs = Array.from({ length: turns }, () =>
      names.map((name) => Number(execFileSync(process.execPath, [...script, name, path])))
    )
    const [off = 0, ...others] = names.map((_, column) => median(runs.map((run) => run[column] ?? Number.NaN)))
    const cells = others.map((nanos) => `${Math.round(nanos)} (${percent.format(nanos / off - 1)})`)
    console.log(`| ${path} | ${Math.round(off)} | ${cells.join(" | ")} |`)
  }
  console.log(`\nOne Prometheus scrape of 200 such policies: ${(await Effect.runPromise(timeScrape)).toFixed(0)} ms`)
}

const [setUp, path] = process.argv.slice(2)
if (setUp === undefined || path === undefined) await printTable()
else process.stdout.write(String(await overheadOf(setUp, path)), () => process.exit())
