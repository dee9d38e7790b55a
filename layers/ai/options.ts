import type { ProviderOptions } from "effect/ai/LanguageModel"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { Options as Fields } from "../../src/extend/index.ts"
import type { Tokens } from "./tokens.ts"

export interface Options {
  /** A stream's longest wait for its first token, in each attempt. Default: the policy's `timeout`. */
  readonly firstTokenTimeout?: Duration.Input | undefined
  /** Its longest wait for each later part. Default: the policy's `timeout`. */
  readonly idleTimeout?: Duration.Input | undefined
  /** What to reserve until the provider reports the usage. Default: `ResilientAi.estimateTokens`. */
  readonly estimate?: ((request: ProviderOptions) => Tokens) | undefined
}

/** Times are in milliseconds. */
export interface Settings extends Options {
  readonly firstTokenTimeout?: number | undefined
  readonly idleTimeout?: number | undefined
}

const schema = Schema.Struct({
  firstTokenTimeout: Schema.optional(Fields.duration("above 0", "or Infinity")),
  idleTimeout: Schema.optional(Fields.duration("above 0", "or Infinity")),
  estimate: Schema.optional(Fields.callback<Options["estimate"]>("a function from the request to its tokens"))
})

export const readOptions = (options: Options): Effect.Effect<Settings, InvalidPolicy> =>
  Effect.fromResult(Fields.checkOptions("ResilientAi", schema, options))
