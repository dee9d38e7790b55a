// What observability adds to the four-pattern stack. Each set-up runs in processes of its own, in turns.
// With the argument `off`, prints only what it costs to leave it off.
import { execFileSync } from "node:child_process"
import { fileURLToPath } from "node:url"
import { Duration, Effect, Layer } from "effect"
import { HttpRouter } from "effect/http"
import { PrometheusMetrics } from "effect/observability"
import { Policy } from "effect-resilience"
import { Admin, Observability } from "effect-resilience/layers/observability"
import { call, withEffect } from "./calls/contestant.ts"
import { median } from "./median.ts"
import { nanosPerCall, percent, stack } from "./metrics/shared.ts"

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

const printCostOfHooks = (): void => {
  const script = [...process.execArgv, fileURLToPath(import.meta.resolve("./metrics/off.ts"))]
  console.log("\nWith observability off, against a copy of the core that has no hooks or counters for it.\n")
  console.log("| | No hooks | Off | Off, a second copy |\n|-|-|-|-|")
  for (const path of ["Success", "Refusal"]) {
    const runs = Array.from(
      { length: turns },
      (): Array<number> => JSON.parse(execFileSync(process.execPath, [...script, path], { encoding: "utf8" }))
    )
    const none = median(runs.map(([nanos = Number.NaN]) => nanos))
    const cells = [1, 2].map((copy) => {
      const extra = median(runs.map((run) => Number(run[copy]) - Number(run[0])))
      return `${Math.round(none + extra)} (${percent.format(extra / none)})`
    })
    console.log(`| ${path} | ${Math.round(none)} | ${cells.join(" | ")} |`)
  }
}

const [setUp, path] = process.argv.slice(2)
if (setUp === undefined || path === undefined) {
  if (setUp !== "off") await printTable()
  printCostOfHooks()
} else process.stdout.write(String(await overheadOf(setUp, path)), () => process.exit())
