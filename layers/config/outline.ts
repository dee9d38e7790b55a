// Accidents that leave a file well-formed. Since other keys are ignored, they would lose its settings without a word.

import type { Findings } from "./Findings.ts"
import { ownRoot } from "./internals.ts"
import { groupsOf, root as resilience4jRoot, sections, spelt } from "./resilience4j/sections.ts"
import { type Entry, isUnder, whereIs } from "./source/entries.ts"

const isStraySection = ({ path: [first = "", second = ""] }: Entry): boolean =>
  sections.some((section) => spelt([section.name], first) && spelt(groupsOf(section), second))

export const checkOutline = (entries: ReadonlyArray<Entry>, label: string, findings: Findings): void => {
  const ours = [ownRoot, resilience4jRoot].flatMap((root) => entries.filter(isUnder(root)))
  if (ours.every(({ path, value }) => path.length === 1 && value === null)) {
    const nested = entries.find(({ path }) => path[0] !== "management" && path.indexOf(resilience4jRoot) > 0)
    const hint = nested
      ? `check the indentation of ${whereIs(nested)}`
      : `for no settings at all, write "${ownRoot}: {}"`
    findings.error(label, `has nothing under a top-level "${ownRoot}" or "${resilience4jRoot}"; ${hint}`)
  }
  const stray = entries.find(isStraySection)
  if (stray) findings.warn(whereIs(stray), `ignored; if it is Resilience4j's, indent it under ${resilience4jRoot}`)
  for (const entry of ours) {
    if (`${entry.key}${entry.value}`.includes("\uFFFD"))
      findings.error(whereIs(entry), "is not UTF-8; save the file as UTF-8")
  }
}
