// Everything that `check` finds out about a file, before it is printed.

import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { Catalog } from "../../layers/config/catalog.ts"
import { describeProblem, shown } from "../../layers/config/Findings.ts"
import { environmentOverrides, merge, type Settings, unlessAmong, valueAt } from "../../layers/config/internals.ts"
import { type Loaded, load, shownNames } from "../../layers/config/load.ts"
import { undeclared } from "../../layers/config/Target.ts"
import { resolveWithoutCode } from "../../layers/config/withoutCode.ts"
import { decodeOptions, type Written } from "../../src/extend/Options.ts"
import { advise } from "./advice.ts"
import type { Traffic } from "./analysis.ts"
import { patternsIn } from "./patterns.ts"
import { resolvedOptions } from "./resolvedOptions.ts"

export interface Reviewed {
  readonly name: string
  readonly settings: Settings
  readonly options: Written
  readonly shape: Catalog["shape"]
}

export interface Review {
  readonly policies: ReadonlyArray<Reviewed>
  readonly warnings: ReadonlyArray<string>
  readonly errors: ReadonlyArray<string>
}

const reviewPolicy = (file: Loaded, name: string, environment: Written, traffic: Traffic): Review => {
  const written = merge(file.overridesFor(name, undeclared(file.catalog)), environment)
  const about = (option: string, text: string): string => {
    const fromEnvironment = valueAt(environment, option) !== undefined
    const origin = fromEnvironment ? undefined : file.originOf(name, option)
    return `${origin ?? `${fromEnvironment ? "environment" : file.label}: ${shown(name)}.${option}`}: ${text}`
  }

  const { catalog } = file
  const resolved = resolveWithoutCode(catalog, written)
  if (Result.isFailure(resolved)) {
    const errors = resolved.failure.map((problem) => about(problem.option, describeProblem(problem)))
    return { policies: [], warnings: [], errors }
  }
  const { settings, missing } = resolved.success
  const advice = advise({ settings, written, migrated: file.migrated.has(name), traffic })
  const options = resolvedOptions(catalog.shape, settings, Result.getOrThrow(decodeOptions(catalog.schema, written)))
  return {
    policies: [{ name, settings, options, shape: catalog.shape }],
    warnings: [
      ...missing.map(({ option, allowed }) => about(option, `is missing, so the code must set it; or add ${allowed}`)),
      ...advice.map(({ option, text }) => about(option, text))
    ],
    errors: []
  }
}

export const review = (
  paths: ReadonlyArray<string>,
  profiles: ReadonlyArray<string>,
  traffic: Traffic,
  patternModules: ReadonlyArray<string> = []
): Effect.Effect<Review> =>
  Effect.gen(function* () {
    const patterns = (yield* Effect.forEach(patternModules, patternsIn)).flat()
    const file = yield* load(paths, { profiles, patterns })
    const doubts: Array<string> = []
    const onDoubt = unlessAmong(file.names, (message) => doubts.push(`environment: ${shown(message)}`))
    const reviews = yield* Effect.forEach(shownNames(file), (name) =>
      Effect.match(
        environmentOverrides(name, file.catalog.shape, file.overridesFor(name, undeclared(file.catalog)), onDoubt),
        {
          onSuccess: (environment) => reviewPolicy(file, name, environment, traffic),
          onFailure: ({ problems }): Review => ({
            policies: [],
            warnings: [],
            errors: problems.map((problem) => `environment: ${problem.option}: ${describeProblem(problem)}`)
          })
        }
      )
    )
    return {
      policies: reviews.flatMap(({ policies }) => policies),
      // Policies that share a base share its warnings.
      warnings: [...new Set([...file.warnings, ...doubts, ...reviews.flatMap(({ warnings }) => warnings)])],
      errors: [...new Set(reviews.flatMap(({ errors }) => errors))]
    }
  }).pipe(Effect.catch(({ errors, warnings }) => Effect.succeed({ policies: [], warnings, errors })))
