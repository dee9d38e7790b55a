/** A policy over each request to a language model's provider. Tools run outside it, so no retry repeats one. */
import * as LanguageModel from "effect/ai/LanguageModel"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { type BalancerOrService, isBalancer } from "../../src/Balancer.ts"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { Adapter } from "../../src/extend/index.ts"
import type { Policy, PolicyOrService } from "../../src/Policy.ts"
import { balancedModel, type Target } from "./balancedModel.ts"
import { type Options, readSettings } from "./options.ts"
import { protectRequest, protectStream } from "./protect.ts"

export { fromSdk, streamFromSdk } from "./sdk.ts"
export { estimateTokens, type Tokens } from "./tokens.ts"
export type { Options, Target }

/** A balancer of anything but models is refused, since its attempts would all go to the same place. */
type Unbalanced = Policy<unknown> & { readonly targetOf?: never }

/**
 * With a policy, it protects every `LanguageModel` call of the program that it is provided to. With a balancer of models,
 * it provides the `LanguageModel`, which sends each attempt to one of them.
 *
 * ```ts
 * LanguageModel.generateText({ prompt }).pipe(Effect.provide(ResilientAi.layer(Llm)))
 * ```
 */
export const layer = ((given: PolicyOrService<unknown, never>, options: Options = {}) =>
  Layer.unwrap(
    Effect.gen(function* () {
      const policy = yield* Adapter.resolve(given)
      const settings = yield* readSettings(options)
      if (isBalancer(policy)) return Layer.effect(LanguageModel.LanguageModel, balancedModel(policy, settings))
      return LanguageModel.layerProviderTransformer({
        generateText: (send, request) => protectRequest(policy, settings, request, send),
        streamText: (send, request) => protectStream(policy, settings, request, send)
      }) as Layer.Layer<never>
    })
  )) as never as {
  <T extends Target, Failure, Needs = never>(
    models: BalancerOrService<T, Failure, Needs>,
    options?: Options
  ): Layer.Layer<LanguageModel.LanguageModel, InvalidPolicy, Needs>
  <Needs = never>(
    policy: Unbalanced | Effect.Effect<Unbalanced, never, Needs>,
    options?: Options
  ): Layer.Layer<LanguageModel.CurrentProviderTransformer, InvalidPolicy, Needs>
}
