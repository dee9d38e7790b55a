// Reads policies as `check` does: the files in order, and then the environment.
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { builtInCatalog } from "../../layers/config/catalog.ts"
import { type InvalidPolicyFile, PolicyFile } from "../../layers/config/index.ts"
import { environmentOverrides, merge, unlessAmong } from "../../layers/config/internals.ts"
import { resolveWithoutCode } from "../../layers/config/withoutCode.ts"
import type { InvalidPolicy } from "../../src/Errors.ts"
import type { Written } from "../../src/extend/Options.ts"

export interface Policies {
  /** The files that they came from. */
  readonly source: string
  readonly byName: ReadonlyMap<string, Written>
  /** As they were asked for, by flag or by the environment. */
  readonly profiles: ReadonlyArray<string>
  readonly warnings: ReadonlyArray<string>
}

/** Options that are wrong stay, for the policy to report when it is built. */
const withoutUnfinished = (options: Written, warn: (text: string) => void): Written => {
  const resolved = resolveWithoutCode(builtInCatalog, options)
  if (Result.isFailure(resolved)) return options
  for (const { option } of resolved.success.missing)
    warn(`${option} is missing, so that section is left out of the simulation`)
  return resolved.success.options
}

export const loadPolicies: (
  paths: PolicyFile.Paths,
  profiles: ReadonlyArray<string>
) => Effect.Effect<Policies, InvalidPolicyFile | InvalidPolicy> = Effect.fnUntraced(function* (paths, profiles) {
  const file = yield* PolicyFile.load(paths, { profiles })
  const source = [paths].flat().join(" + ")
  const byName = new Map<string, Written>()
  const warnings = [...file.warnings]
  const onDoubt = unlessAmong(Object.keys(file.policies), (message) => warnings.push(`environment: ${message}`))
  for (const [name, options] of Object.entries(file.policies)) {
    const environment = yield* environmentOverrides(name, builtInCatalog.shape, options, onDoubt)
    const warn = (text: string) => warnings.push(`${source}: ${name}: ${text}`)
    if (Object.keys(environment).length > 0) warn(`the environment overrides ${Object.keys(environment).join(", ")}`)
    byName.set(name, withoutUnfinished(merge(options, environment), warn))
  }
  const fromEnvironment = yield* Effect.orElseSucceed(Config.String("SPRING_PROFILES_ACTIVE"), () => "")
  return { source, byName, profiles: profiles.length > 0 ? profiles : [fromEnvironment].filter(Boolean), warnings }
})
