// From paths to the overrides of any policy, in both formats at once.

import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import { type Catalog, catalogWith, type OwnPattern } from "./catalog.ts"
import { Findings } from "./Findings.ts"
import { type Format, maxPolicies } from "./Format.ts"
import type { InvalidPolicyFile } from "./InvalidPolicyFile.ts"
import { merge, ownRoot } from "./internals.ts"
import { checkOutline } from "./outline.ts"
import { readOwnFormat } from "./own/format.ts"
import { environmentDocument } from "./resilience4j/environment.ts"
import { readResilience4j } from "./resilience4j/format.ts"
import { root as resilience4jRoot } from "./resilience4j/sections.ts"
import { readText } from "./source/documents.ts"
import { type Document, isUnder, itemsOf } from "./source/entries.ts"
import { type Disk, gather } from "./source/gather.ts"
import { resolvePlaceholders } from "./source/placeholders.ts"

export interface LoadOptions {
  /** Default: those of `SPRING_PROFILES_ACTIVE`, or else of the file's `spring.profiles.active`. */
  readonly profiles?: ReadonlyArray<string> | undefined
  /** Your own patterns. `layer` needs them only for `defaults` that are to reach some policies and not others. */
  readonly patterns?: ReadonlyArray<OwnPattern> | undefined
}

export interface Loaded extends Format {
  readonly catalog: Catalog
  /** The paths that were given, for messages about the whole. */
  readonly label: string
  readonly warnings: ReadonlyArray<string>
  /** The policies that Resilience4j sections name. */
  readonly migrated: ReadonlySet<string>
}

export const realDisk: Disk = { read: readText, exists: existsSync }

/** With `forRunningPolicies`, a section that no known pattern has is left for the policy that it reaches to check. */
export const load: (
  paths: ReadonlyArray<string>,
  options: LoadOptions,
  disk?: Disk,
  forRunningPolicies?: boolean
) => Effect.Effect<Loaded, InvalidPolicyFile> = Effect.fnUntraced(function* (
  paths,
  { profiles = [], patterns },
  disk = realDisk,
  forRunningPolicies = false
) {
  const catalog = catalogWith(patterns)
  const findings = new Findings()
  const label = paths.join(", ")
  const { active, inactive } = yield* gather(paths, profiles, disk, findings)

  const under = (root: string): Effect.Effect<Array<Document>, InvalidPolicyFile> =>
    resolvePlaceholders(
      active.map((document) => document.filter(isUnder(root))),
      active,
      findings
    )

  checkOutline([...active, ...inactive].flat(), label, findings)
  const own = readOwnFormat(yield* under(ownRoot), catalog, forRunningPolicies, findings)
  const theirs = yield* under(resilience4jRoot)
  const resilience4j = readResilience4j([...theirs, yield* environmentDocument(theirs)], findings)
  const names = [...new Set([...resilience4j.names, ...own.names])]
  const otherNames = [...new Set([...resilience4j.otherNames, ...own.otherNames])]
  if (Math.max(names.length, otherNames.length) > maxPolicies) {
    findings.error(label, "names more than the limit of 1,000 policies or configs")
  }
  const { failure, warnings } = findings
  if (failure) return yield* failure

  return {
    catalog,
    label,
    warnings,
    names,
    otherNames,
    migrated: new Set(names.length > 0 ? resilience4j.names : resilience4j.otherNames),
    overridesFor: (name, target) => {
      const overrides = own.overridesFor(name, target)
      // Exception lists defer to `expected`, which our own part of the file may set.
      const expected = () => target.expected() ?? itemsOf([`${overrides.expected ?? ""}`])
      return merge(resilience4j.overridesFor(name, { ...target, expected }), overrides)
    },
    originOf: (name, option) => own.originOf(name, option) ?? resilience4j.originOf(name, option)
  }
})

/** The policies to show for a file: those that it names, or else what it holds for any name. */
export const shownNames = ({ names, otherNames }: Format): ReadonlyArray<string> =>
  names.length > 0 ? names : otherNames
