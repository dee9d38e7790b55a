// Reads policies as `check` does: the files in order, and then the environment.
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { type InvalidPolicyFile, PolicyFile } from "../../layers/config/index.ts"
import type { InvalidPolicy } from "../../src/Errors.ts"
import { environmentOverrides, merge, resolve, unlessAmong, type Written } from "./internals.ts"

export interface Policies {
  /** The files that they came from. */
  readonly source: string
  readonly byName: ReadonlyMap<string, Written>
  /** As they were asked for, by flag or by the environment. */
  readonly profiles: ReadonlyArray<string>
  readonly warnings: ReadonlyArray<string>
}

/** A file that tunes a policy may leave to the code what has no default, and the code is not here to give it. */
const withoutUnfinished = (options: Written, warn: (text: string) => void): Written => {
  const resolved = resolve({ ...options, idempotent: true })
  const missing = Result.isFailure(resolved) ? resolved.failure.filter(({ value }) => value === "missing") : []
  const lacks = (section: string) => missing.some(({ option }) => option.startsWith(section))
  for (const { option } of missing) warn(`${option} is missing, so that section is left out of the simulation`)
  return {
    ...merge(options, lacks("circuitBreaker.slowCall") ? { circuitBreaker: { slowCall: false } } : {}),
    ...(lacks("rateLimit") ? { rateLimit: undefined } : {})
  }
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
    const environment = yield* environmentOverrides(name, options, onDoubt)
    const warn = (text: string) => warnings.push(`${source}: ${name}: ${text}`)
    if (Object.keys(environment).length > 0) warn(`the environment overrides ${Object.keys(environment).join(", ")}`)
    byName.set(name, withoutUnfinished(merge(options, environment), warn))
  }
  const fromEnvironment = yield* Effect.orElseSucceed(Config.String("SPRING_PROFILES_ACTIVE"), () => "")
  return { source, byName, profiles: profiles.length > 0 ? profiles : [fromEnvironment].filter(Boolean), warnings }
})
