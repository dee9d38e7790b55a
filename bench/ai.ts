// `ResilientAi.layer` beside a bare model, through the `openai` SDK to a loopback server that answers at once.
// The argument is the number of calls in each round.
import { Effect, Layer, Stream } from "effect"
import { LanguageModel } from "effect/ai"
import { Balancer, Policy } from "effect-resilience"
import { ResilientAi } from "effect-resilience/layers/ai"
import { says, startProvider, streams } from "../test/layers/ai/provider.ts"
import { shareOfBare } from "./shareOfBare.ts"

const calls = Number(process.argv[2] ?? 500)
const callers = 8
const prompt = "Summarise this. ".repeat(100)

const options = {
  idempotent: true,
  timeout: "1 minute",
  retry: {},
  circuitBreaker: {},
  rateLimit: { limit: 1e6, per: "1 second", also: { tokens: { limit: 1e9, per: "1 second" } } }
} as const

const kinds = {
  "a request": [says("Hi"), LanguageModel.generateText({ prompt })],
  "a stream of 50 tokens": [streams(Array(50).fill("word ")), Stream.runDrain(LanguageModel.streamText({ prompt }))]
} as const

const rows = Effect.gen(function* () {
  const rows: Record<string, unknown> = {}
  for (const [kind, [answer, call]] of Object.entries(kinds)) {
    const { model } = yield* startProvider(answer)
    const bare = Layer.succeed(LanguageModel.LanguageModel, model)
    const layers = {
      policy: Layer.merge(bare, ResilientAi.layer(yield* Policy.make({ ...options, name: "policy" }))),
      balancer: ResilientAi.layer(yield* Balancer.make({ ...options, name: "balancer", targets: [model] }))
    }
    const withLayer = <E>(layer: Layer.Layer<LanguageModel.LanguageModel, E>) =>
      Effect.map(Layer.build(layer), (context) =>
        Effect.provide(Effect.asVoid<unknown, unknown, LanguageModel.LanguageModel>(call), context)
      )
    for (const [name, layer] of Object.entries(layers)) {
      rows[`${kind}, ${name}`] = yield* shareOfBare(calls, callers, yield* withLayer(bare), yield* withLayer(layer))
    }
  }
  return rows
})

console.table(await Effect.runPromise(Effect.scoped(rows)))
