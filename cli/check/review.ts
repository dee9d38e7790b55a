// Everything that `check` finds out about a file, before it is printed.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { describeProblem, shown } from "../../layers/config/Findings.ts"
import { type Loaded, load, shownNames } from "../../layers/config/load.ts"
import { undeclared } from "../../layers/config/Target.ts"
import { merge, valueAt, type Written } from "../../src/internal/options/merge.ts"
import { decodeOptions, type Problem } from "../../src/internal/options/problems.ts"
import { Options } from "../../src/internal/options/schema.ts"
import { resolve, type Settings } from "../../src/internal/options/settings.ts"
import { environmentOverrides, unlessAmong } from "../../src/internal/overrides/environment.ts"
import { advise } from "./advice.ts"
import type { Traffic } from "./analysis.ts"
import { resolvedOptions } from "./resolvedOptions.ts"

export interface Reviewed {
  readonly name: string
  readonly settings: Settings
  readonly options: Written
}

export interface Review {
  readonly policies: ReadonlyArray<Reviewed>
  readonly warnings: ReadonlyArray<string>
  readonly errors: ReadonlyArray<string>
}

const problemsOf = <A>(result: Result.Result<A, ReadonlyArray<Problem>>): ReadonlyArray<Problem> =>
  Result.isFailure(result) ? result.failure : []

const reviewPolicy = (file: Loaded, name: string, environment: Written, traffic: Traffic): Review => {
  const written = merge(file.overridesFor(name, undeclared), environment)
  const about = (option: string, text: string): string => {
    const fromEnvironment = valueAt(environment, option) !== undefined
    const origin = fromEnvironment ? undefined : file.originOf(name, option)
    return `${origin ?? `${fromEnvironment ? "environment" : file.label}: ${shown(name)}.${option}`}: ${text}`
  }

  // A file that tunes a policy may leave to the code what has no default, such as the period of a rate limit.
  const options = { ...written, idempotent: true }
  const problems = problemsOf(resolve(options))
  const wrong = problems.filter(({ value }) => value !== "missing")
  if (wrong.length > 0) {
    return {
      policies: [],
      warnings: [],
      errors: wrong.map((problem) => about(problem.option, describeProblem(problem)))
    }
  }
  const lacks = (section: string): boolean => problems.some(({ option }) => option.startsWith(section))
  const { rateLimit, ...rest } = merge(
    options,
    lacks("circuitBreaker.slowCall") ? { circuitBreaker: { slowCall: false } } : {}
  )
  const settings = Result.getOrThrow(resolve(lacks("rateLimit") || !rateLimit ? rest : { ...rest, rateLimit }))
  const advice = advise({ settings, written, migrated: file.migrated.has(name), traffic })
  return {
    policies: [
      { name, settings, options: merge(Result.getOrThrow(decodeOptions(Options, written)), resolvedOptions(settings)) }
    ],
    warnings: [
      ...problems.map(({ option, allowed }) => about(option, `is missing, so the code must set it; or add ${allowed}`)),
      ...advice.map(({ option, text }) => about(option, text))
    ],
    errors: []
  }
}

export const review = (
  paths: ReadonlyArray<string>,
  profiles: ReadonlyArray<string>,
  traffic: Traffic
): Effect.Effect<Review> =>
  Effect.gen(function* () {
    const file = yield* load(paths, profiles)
    const doubts: Array<string> = []
    const onDoubt = unlessAmong(file.names, (message) => doubts.push(`environment: ${shown(message)}`))
    const reviews = yield* Effect.forEach(shownNames(file), (name) =>
      Effect.match(environmentOverrides(name, file.overridesFor(name, undeclared), onDoubt), {
        onSuccess: (environment) => reviewPolicy(file, name, environment, traffic),
        onFailure: ({ problems }): Review => ({
          policies: [],
          warnings: [],
          errors: problems.map((problem) => `environment: ${problem.option}: ${describeProblem(problem)}`)
        })
      })
    )
    return {
      policies: reviews.flatMap(({ policies }) => policies),
      // Policies that share a base share its warnings.
      warnings: [...new Set([...file.warnings, ...doubts, ...reviews.flatMap(({ warnings }) => warnings)])],
      errors: [...new Set(reviews.flatMap(({ errors }) => errors))]
    }
  }).pipe(Effect.catch(({ errors, warnings }) => Effect.succeed({ policies: [], warnings, errors })))
