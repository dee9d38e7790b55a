// From paths and profiles to the documents that apply, weakest first.
import { format, parse, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { type Findings, quoted } from "../Findings.ts"
import type { InvalidPolicyFile } from "../InvalidPolicyFile.ts"
import { parseDocuments } from "./documents.ts"
import { type Document, flatten } from "./entries.ts"
import { activeProfiles, isActive, profilesMentioned } from "./profiles.ts"

/** Weakest first, as in Spring. */
const extensions = [".json", ".yaml", ".yml", ".properties"]

/** The files that could lie beside `path`, with this suffix on their name. */
const siblings = (path: string, suffix: string): Array<string> => {
  const { dir, name } = parse(path)
  return extensions.map((ext) => format({ dir, name: name + suffix, ext }))
}

/** How files are reached. Watching notes what was read, so as to know when it changes. */
export interface Disk {
  readonly read: (path: string) => Effect.Effect<string, InvalidPolicyFile>
  readonly exists: (path: string) => boolean
}

export const gather: (
  paths: ReadonlyArray<string>,
  profiles: ReadonlyArray<string>,
  disk: Disk,
  findings: Findings
) => Effect.Effect<Record<"active" | "inactive", ReadonlyArray<Document>>, InvalidPolicyFile> = Effect.fnUntraced(
  function* (paths, profiles, disk, findings) {
    const read = Effect.fnUntraced(function* (path: string) {
      const documents = yield* parseDocuments(path, yield* disk.read(path))
      return documents.map((document) => flatten(document, path))
    })
    const given = new Set(paths.map((path) => resolve(path)))
    const beside = (of: ReadonlyArray<string>, suffix: string): ReadonlyArray<string> =>
      [...new Set(of.flatMap((path) => siblings(path, suffix)))].filter(
        (path) => !given.has(resolve(path)) && disk.exists(path)
      )

    const documents = (yield* Effect.forEach(paths, read)).flat()
    const active = yield* activeProfiles(profiles, documents, findings)
    const mentioned = new Set(documents.flatMap(profilesMentioned))
    for (const profile of active) {
      const files = /[/\\]/.test(profile) ? [] : beside(paths, `-${profile}`)
      documents.push(...(yield* Effect.forEach(files, read)).flat())
      if (files.length === 0 && profiles.includes(profile) && !mentioned.has(profile)) {
        findings.warn(paths.join(", "), `no document or file is for the profile ${quoted(profile)}; check its spelling`)
      }
    }
    for (const twin of beside(
      paths.filter((path) => parse(path).name === "application"),
      ""
    )) {
      findings.warn(twin, "Spring would read this file too; give its path as well if it has policies")
    }
    const groups = Object.groupBy(documents, (document) =>
      isActive(document, active, findings) ? "active" : "inactive"
    )
    return { active: [], inactive: [], ...groups }
  }
)
