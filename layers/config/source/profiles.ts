// Which profiles are active, and which documents they switch on.
import * as Effect from "effect/Effect"
import { type Findings, quoted } from "../Findings.ts"
import type { InvalidPolicyFile } from "../InvalidPolicyFile.ts"
import { relaxed } from "../internals.ts"
import { type Document, type Entry, isIndex, itemsOf, whereIs } from "./entries.ts"
import { fromEnvironment, resolvePlaceholders } from "./placeholders.ts"
import { holds } from "./profileExpression.ts"

const maxProfiles = 32

const nameOf = ({ path }: Entry): string =>
  (isIndex(path.at(-1) ?? "") ? path.slice(0, -1) : path).map(relaxed).join(".")

const valuesOf = (entries: Document): Array<string> => itemsOf(entries.map((entry) => entry.value))

const profileConditions = (document: Document): Document =>
  document.filter((entry) => ["spring.config.activate.onprofile", "spring.profiles"].includes(nameOf(entry)))

const platformConditions = (document: Document): Document =>
  document.filter((entry) => nameOf(entry) === "spring.config.activate.oncloudplatform")

/** The profiles asked for, or else those of `SPRING_PROFILES_ACTIVE` or of the file, with their groups. */
export const activeProfiles: (
  asked: ReadonlyArray<string>,
  documents: ReadonlyArray<Document>,
  findings: Findings
) => Effect.Effect<ReadonlySet<string>, InvalidPolicyFile> = Effect.fnUntraced(function* (asked, documents, findings) {
  const unconditional = documents.filter((document) => valuesOf(profileConditions(document)).length === 0)
  const lists = new Map(unconditional.flatMap((document) => [...Map.groupBy(document, nameOf)]))

  const list = Effect.fnUntraced(function* (key: string) {
    const name = `spring.profiles.${key}`
    const variable = yield* fromEnvironment(name)
    if (variable !== undefined) return itemsOf([variable])
    const entries = lists.get(name.split(".").map(relaxed).join("."))
    return entries ? valuesOf((yield* resolvePlaceholders([entries], unconditional, findings)).flat()) : []
  })

  const named = [...(yield* list("include")), ...(asked.length > 0 ? asked : yield* list("active"))]
  const chosen = named.length > 0 ? named : yield* list("default")
  const active = new Set<string>()
  // Depth first: a group's members come right after it, and so yield to the next profile named.
  const pending = chosen.length > 0 ? chosen.toReversed() : ["default"]
  for (let profile = pending.pop(); profile !== undefined; profile = pending.pop()) {
    if (active.has(profile)) continue
    if (active.size === maxProfiles) {
      findings.error("spring.profiles", `more than the limit of ${maxProfiles} profiles are active`)
      break
    }
    active.add(profile)
    for (const member of (yield* list(`group.${profile}`)).toReversed()) pending.push(member)
  }
  return active
})

/** Every profile that a document has a condition on, or makes a group of. */
export const profilesMentioned = (document: Document): ReadonlyArray<string> => [
  ...valuesOf(profileConditions(document)).flatMap((condition) => condition.split(/[()&|!\s]+/)),
  ...document.flatMap((entry) => (nameOf(entry).startsWith("spring.profiles.group.") ? entry.path.slice(3, 4) : []))
]

export const isActive = (document: Document, active: ReadonlySet<string>, findings: Findings): boolean => {
  const [platform] = platformConditions(document)
  if (platform !== undefined) {
    findings.warn(whereIs(platform), "platforms are not detected, so this document is skipped; use on-profile")
    return false
  }
  const verdicts = profileConditions(document).flatMap((entry) =>
    itemsOf([entry.value]).map((condition) => {
      const verdict = holds(condition, active)
      if (verdict === undefined) {
        findings.error(whereIs(entry), `${quoted(condition)} is no profile expression, such as "prod & (eu | !us)"`)
      }
      return verdict
    })
  )
  return verdicts.length === 0 || verdicts.includes(true)
}
