// Runs the examples of "Writing a pattern", as they stand on the page.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { afterAll, expect } from "@effect/vitest"
import { ConfigProvider, Effect, Layer } from "effect"
import { PrometheusMetrics } from "effect/observability"
import { Policy } from "effect-resilience"
import { Observability } from "effect-resilience/layers/observability"
import * as H from "../../support/harness.ts"
import { root } from "../../support/typeCheck.ts"

const page = readFileSync(join(root, "docs/writing-a-pattern.md"), "utf8")
const examples = [...page.matchAll(/```ts\n(.*?)```/gs)].map(([, source = ""]) => source)

mkdirSync(join(root, ".data"), { recursive: true })
const folder = mkdtempSync(join(root, ".data/patterns-"))
afterAll(() => rmSync(folder, { recursive: true }))
const [{ Models, ask }, { onceMore }] = await Promise.all(
  examples.map((source, index) => {
    writeFileSync(join(folder, `${index}.ts`), source)
    return import(join(folder, `${index}.ts`))
  })
)

const spend = Effect.ignore(Models.protect(Effect.fail({ status: 429, code: "insufficient_quota" })))

H.test("the guard is under 60 lines, refuses for its wait, and shows in the metrics", function* () {
  expect(examples[0]?.split("\n").length).toBeLessThan(60)
  const services = yield* Layer.build(Layer.merge(Models.layer, Observability.layer()))
  yield* Effect.gen(function* () {
    yield* spend
    yield* H.advance(299_000)
    expect(yield* H.resultsOf(2, ask)).toEqual(["CoolingDown", "CoolingDown"])
    yield* H.advance(1_000)
    expect(yield* ask).toBe("an answer")
    expect(yield* PrometheusMetrics.format()).toContain('resilience_cooldown_refused_total{name="models"} 2')
  }).pipe(Effect.provide(services))
})

H.test("the environment tunes it", function* () {
  const environment = ConfigProvider.layer(ConfigProvider.fromEnv({ env: { RESILIENCE_MODELS_COOLDOWN_WAIT: "1s" } }))
  const later = spend.pipe(Effect.andThen(H.advance(1_000)), Effect.andThen(ask))
  expect(yield* Effect.provide(later, Layer.provide(Models.layer, environment))).toBe("an answer")
})

H.test("the driver tries once more, unless the call is a write", function* () {
  for (const [idempotent, starts] of [
    [true, 2],
    [false, 1]
  ]) {
    const policy = yield* Policy.make({ name: "p", idempotent, patterns: [onceMore()] })
    const peer = H.dependency(H.boom)
    expect([(yield* H.finish(policy.protect(peer.call))).result, peer.starts.length]).toEqual(["Boom", starts])
  }
})
