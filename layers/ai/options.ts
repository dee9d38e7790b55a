import type { ProviderOptions } from "effect/ai/LanguageModel"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { Options as Fields } from "../../src/extend/index.ts"
import { readOptions } from "../internal/options.ts"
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

const fields = {
  firstTokenTimeout: Fields.duration("above 0", "or Infinity"),
  idleTimeout: Fields.duration("above 0", "or Infinity"),
  estimate: Fields.callback<Options["estimate"]>("a function from the request to its tokens")
}

export const readSettings = (options: Options): Effect.Effect<Settings, InvalidPolicy> =>
  readOptions("ResilientAi", options, fields)
