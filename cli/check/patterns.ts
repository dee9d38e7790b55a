import { resolve } from "node:path"
import { pathToFileURL } from "node:url"
import * as Effect from "effect/Effect"
import type { OwnPattern } from "../../layers/config/catalog.ts"
import { shown, unusable } from "../../layers/config/Findings.ts"
import type { InvalidPolicyFile } from "../../layers/config/InvalidPolicyFile.ts"
import { fieldAt } from "../../layers/config/internals.ts"

const isPattern = (value: unknown): value is OwnPattern => typeof fieldAt(value, "definition", "make") === "function"

/** Runs a module of the user's, and gives the patterns that it exports. */
export const patternsIn = (path: string): Effect.Effect<ReadonlyArray<OwnPattern>, InvalidPolicyFile> =>
  Effect.tryPromise({
    try: (): Promise<object> => import(pathToFileURL(resolve(path)).href),
    catch: (error) => unusable(path, `cannot be imported: ${shown(String(error))}`)
  }).pipe(
    Effect.map((exported) => Object.values(exported).filter(isPattern)),
    Effect.filterOrFail(
      (patterns) => patterns.length > 0,
      () => unusable(path, "exports nothing that Pattern.guard or Pattern.driver made")
    )
  )
