/**
 * Policies tuned from a file, in our own format or Resilience4j's. Precedence: built-in, code, file, environment.
 */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { registryLayer } from "../../src/extend/Extension.ts"
import { decodeOptions } from "../../src/extend/Options.ts"
import type * as Policy from "../../src/Policy.ts"
import { type Controls, follow } from "./follow.ts"
import type { InvalidPolicyFile } from "./InvalidPolicyFile.ts"
import { type LoadOptions, load as loadFiles, shownNames } from "./load.ts"
import { undeclared } from "./Target.ts"

/** A `.yml`, `.json` or `.properties` file. Of several, the later ones win. */
export type Paths = string | readonly [string, ...Array<string>]

export type { LoadOptions }

export interface LayerOptions extends LoadOptions {
  /** How often to look for changes, or `false` for never. A change applies at the second look. Default: 500 ms. */
  readonly watch?: Duration.Input | false | undefined
}

export interface PolicyFile {
  /** The options of each policy that the file names, with durations in milliseconds. */
  readonly policies: Readonly<Record<string, Omit<Policy.Options, "idempotent">>>
  readonly warnings: ReadonlyArray<string>
}

/**
 * Reads and checks a file, and applies it to nothing.
 *
 * ```ts
 * const { policies, warnings } = yield* PolicyFile.load("application.yml", { profiles: ["prod"] })
 * ```
 */
export const load = (paths: Paths, options: LoadOptions = {}): Effect.Effect<PolicyFile, InvalidPolicyFile> =>
  Effect.map(loadFiles([paths].flat(), options), (file) => {
    const optionsOf = (name: string): unknown => {
      const written = file.overridesFor(name, undeclared(file.catalog))
      const options = Result.getOrThrow(decodeOptions(file.catalog.schema, written))
      return options.timeout === Infinity ? { ...options, timeout: false } : options
    }
    const policies = Object.fromEntries(shownNames(file).map((name) => [name, optionsOf(name)]))
    return { policies: policies as PolicyFile["policies"], warnings: file.warnings }
  })

/** Control over the file of a running program. */
export class Reloader extends Context.Service<Reloader, Controls>()("effect-resilience/PolicyFile/Reloader") {}

/**
 * Applies a file to every policy of the program, and again whenever it changes. Policies keep their state. A bad file
 * stops start-up; a bad update is logged and changes nothing. Provide it to the policies' Layers or merge it with them.
 *
 * ```ts
 * const Policies = Layer.mergeAll(Risk.layer, Sms.layer).pipe(Layer.provide(PolicyFile.layer("policies.yml")))
 * ```
 */
export const layer = (
  paths: Paths,
  { watch = 500, ...options }: LayerOptions = {}
): Layer.Layer<Reloader, InvalidPolicyFile | InvalidPolicy> =>
  Layer.provideMerge(Layer.effect(Reloader, follow([paths].flat(), options, watch)), registryLayer)
