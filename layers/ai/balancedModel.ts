// A language model whose every attempt goes to one of a balancer's. Only the request to the provider is the target's:
// tools, approvals and spans belong to this model, so they happen once however many targets are tried.
import * as LanguageModel from "effect/ai/LanguageModel"
import type { PartEncoded } from "effect/ai/Response"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { Balancer } from "../../src/Balancer.ts"
import { Options } from "../../src/extend/index.ts"
import type { Settings } from "./options.ts"
import { protectRequest, protectStream } from "./protect.ts"

type Model = LanguageModel.LanguageModel
type Transformer = LanguageModel.ProviderTransformer
type Method = keyof Transformer
type Send<M extends Method> = Parameters<Transformer[M]>[0]

/** A model, or one with a `name` for metrics and events. */
export type Target = Model | { readonly name: string; readonly model: Model }

const modelOf = (target: unknown): Model | undefined => {
  const model = Predicate.hasProperty(target, "model") ? target.model : target
  return Predicate.hasProperty(model, LanguageModel.TypeId) ? (model as Model) : undefined
}

/** Runs a call of a model with no span, and with `intercept` in place of its request. */
const intercepting = <A, E, R>(
  call: Effect.Effect<A, E, R>,
  intercept: (send: unknown, request: LanguageModel.ProviderOptions) => Array<PartEncoded>
): Effect.Effect<A, E, R> =>
  call.pipe(
    Effect.provideService(LanguageModel.CurrentProviderTransformer, {
      generateText: (send, request) => Effect.sync(() => intercept(send, request)),
      streamText: (send, request) => Stream.drain(Stream.sync(() => intercept(send, request)))
    }),
    Effect.withTracerEnabled(false)
  )

/**
 * The target's own request to its provider. A model shows that only to a transformer, so this makes an empty call,
 * takes the request unsent, and fills in its options.
 */
const requestOf = Effect.fnUntraced(function* <M extends Method>(
  balancer: Balancer<unknown, unknown>,
  method: M,
  request: LanguageModel.ProviderOptions
) {
  const target = yield* balancer.target
  const model = modelOf(target)
  let taken: Send<M> | undefined
  if (model) {
    const empty = { prompt: [] }
    const call =
      method === "generateText" ? Effect.asVoid(model.generateText(empty)) : Stream.runDrain(model.streamText(empty))
    yield* intercepting(call, (send, options) => {
      // Only the provider that gave a response's id knows it, so each gets the whole prompt.
      Object.assign(options, request, { previousResponseId: undefined, incrementalPrompt: undefined })
      taken = send as Send<M>
      return []
    })
  }
  if (model && taken) return { model, send: taken }
  return yield* Options.badArgument(balancer.name, "targets", typeof target, "models that `LanguageModel.make` made")
})

export const balancedModel = Effect.fnUntraced(function* (
  balancer: Balancer<unknown, unknown>,
  settings: Settings
): Effect.fn.Return<Model> {
  const answeredBy = new WeakMap<Array<PartEncoded>, Model>()

  const generateText = (request: LanguageModel.ProviderOptions) => {
    const attempt = Effect.flatMap(requestOf(balancer, "generateText", request), ({ model, send }) =>
      Effect.tap(send, (parts) => Effect.sync(() => answeredBy.set(parts, model)))
    )
    return protectRequest(balancer, settings, request, attempt)
  }

  const streamText = (request: LanguageModel.ProviderOptions) => {
    const attempt = Stream.unwrap(Effect.map(requestOf(balancer, "streamText", request), ({ send }) => send))
    return protectStream(balancer, settings, request, attempt)
  }

  const balanced = yield* LanguageModel.make({ generateText, streamText })

  // Each provider rewrites a schema to suit itself, so the model that wrote an object must be the one to decode it.
  const generateObject = Effect.fnUntraced(function* (
    options: LanguageModel.GenerateObjectOptions<Record<never, never>, Schema.Codec<object>>
  ) {
    let author: Model | undefined
    const undecoding = yield* LanguageModel.make({
      generateText: (request) =>
        Effect.tap(generateText(request), (parts) => Effect.sync(() => (author = answeredBy.get(parts)))),
      streamText,
      codecTransformer: () => ({ codec: Schema.Any, jsonSchema: {} })
    })
    const { text, content } = yield* undecoding.generateObject(options)
    const { schema, allowEmpty } = options
    const decode = (author ?? balanced).generateObject({ prompt: [], schema, allowEmpty })
    const { value } = yield* intercepting(decode, () => [{ type: "text", text }])
    return new LanguageModel.GenerateObjectResponse(value, content)
  })

  return { ...balanced, generateObject: generateObject as Model["generateObject"] }
})
