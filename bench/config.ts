// What configuration costs: reading a file, reloading it into running policies, and exception lists on each call.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Duration, Effect, Logger } from "effect"
import { Policy } from "effect-resilience"
import { PolicyFile } from "effect-resilience/layers/config"

const folder = mkdtempSync(join(tmpdir(), "policies-"))
const path = join(folder, "application.yml")
const names = Array.from({ length: 100 }, (_, index) => `service${index}`)

const save = (failureRate: number, lists = ""): void => {
  const instances = names.map(
    (name) => `  ${name}: { initialState: METRICS_ONLY, failureRateThreshold: ${failureRate}, ${lists} }\n`
  )
  writeFileSync(path, `resilience4j.circuitbreaker.instances:\n${instances.join("")}`)
}

/** The mean time of one run, in milliseconds, after as many runs to warm up. */
const mean = <E, R>(runs: number, effect: Effect.Effect<unknown, E, R>): Effect.Effect<number, E, R> => {
  const all = Effect.replicateEffect(effect, runs, { discard: true })
  return Effect.map(Effect.andThen(all, Effect.timed(all)), ([elapsed]) => Duration.toMillis(elapsed) / runs)
}

const program = Effect.gen(function* () {
  const { reload } = yield* PolicyFile.Reloader
  const start = (name: string) => Policy.make({ name, circuitBreaker: {} })
  const policy = yield* start("service0")
  yield* Effect.forEach(names.slice(1), start)
  const nanos = (call: Effect.Effect<unknown, unknown>) =>
    Effect.map(mean(100_000, Effect.exit(policy.protect(call))), (millis) => `${Math.round(millis * 1e6)} ns`)
  const calls = Effect.all([nanos(Effect.void), nanos(Effect.fail(new Error("down", { cause: { code: "EPIPE" } })))])

  let updates = 0
  const loading = yield* mean(20, PolicyFile.load(path))
  const reloading = yield* mean(
    20,
    Effect.andThen(
      Effect.sync(() => save(50 + (++updates % 2))),
      reload
    )
  )
  const plain = yield* calls
  save(50, "recordExceptions: [IOException, HttpServerErrorException], ignoreExceptions: [NotFound]")
  yield* reload
  const listed = yield* calls
  console.table({
    "load, 100 policies": `${loading.toFixed(1)} ms`,
    "reload into 100 running policies": `${reloading.toFixed(1)} ms`,
    "a success, without and with exception lists": `${plain[0]}, ${listed[0]}`,
    "a failure, without and with exception lists": `${plain[1]}, ${listed[1]}`
  })
})

save(50)
await program
  .pipe(
    Effect.scoped,
    Effect.provide(PolicyFile.layer(path, { watch: false })),
    Effect.provide(Logger.layer([])),
    Effect.runPromise
  )
  .finally(() => rmSync(folder, { recursive: true }))
