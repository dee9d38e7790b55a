// A file's policy as `check` and `simulate` see it, with no code to complete it.
import * as Result from "effect/Result"
import type { Problem, Written } from "../../src/extend/Options.ts"
import type { Catalog } from "./catalog.ts"
import { merge, type Settings, unset } from "./internals.ts"

export interface Resolved {
  /** Less each section that lacks an option. */
  readonly options: Written
  readonly settings: Settings
  /** A file that tunes a policy may leave to the code what has no default, such as the period of a rate limit. */
  readonly missing: ReadonlyArray<Problem>
}

const withoutSectionOf = (options: Written, { option }: Problem): Written =>
  merge(
    options,
    option
      .split(".")
      .slice(0, -1)
      .reduceRight<unknown>((inner, name) => ({ [name]: inner }), unset) as Written
  )

export const resolveWithoutCode = (
  catalog: Catalog,
  written: Written
): Result.Result<Resolved, ReadonlyArray<Problem>> => {
  const resolve = (options: Written) => catalog.resolve({ ...options, idempotent: true })
  const problems = Result.match(resolve(written), { onSuccess: () => [], onFailure: (found) => found })
  const wrong = problems.filter(({ value }) => value !== "missing")
  if (wrong.length > 0) return Result.fail(wrong)
  // Deepest first, since removing an inner section would bring back an outer one as empty.
  const options = problems
    .toSorted((a, b) => b.option.split(".").length - a.option.split(".").length)
    .reduce(withoutSectionOf, written)
  return Result.map(resolve(options), (settings) => ({ options, settings, missing: problems }))
}
