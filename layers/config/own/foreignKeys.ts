// A Spring application may keep settings of its own under `resilience`. An error for each would not say so.

import { type Findings, shown } from "../Findings.ts"
import { ownRoot } from "../internals.ts"
import { type Document, type Entry, isEmpty } from "../source/entries.ts"

/** Fewer unknown keys are more likely misspelt, and each is better served by an error of its own. */
const leastForeignKeys = 3

/** An entry's path, as far as the place where an option's name belongs. */
const optionPathOf = ({ path }: Entry): ReadonlyArray<string> => path.slice(0, path[1] === "bases" ? 4 : 3)

const keysOf = (entries: ReadonlyArray<Entry>): Array<string> => [
  ...new Set(entries.map((entry) => optionPathOf(entry).join(".")))
]

/** If most keys are unknown, reports those in one error, and leaves the rest to be checked. */
export const withoutForeignKeys = (
  documents: ReadonlyArray<Document>,
  isOption: (name: string, isSection: boolean) => boolean,
  findings: Findings
): ReadonlyArray<Document> => {
  const isForeign = (entry: Entry): boolean => {
    const path = optionPathOf(entry)
    return !isEmpty(entry.value) && (path.length < 3 || !isOption(path.at(-1) ?? "", entry.path.length > path.length))
  }
  const entries = documents.flat()
  const foreign = entries.filter(isForeign)
  const [first] = foreign
  const keys = keysOf(foreign)
  if (first === undefined || keys.length < leastForeignKeys || keys.length * 2 <= keysOf(entries).length)
    return documents
  findings.error(
    `${first.source}: ${ownRoot}`,
    `${keys.length} keys, such as ${shown(first.key)}, are not options of a policy, and seem to be the application's own. Here this root holds ${ownRoot}.POLICY.OPTION, such as ${ownRoot}.billing.retry.maxAttempts; rewrite them so, or move them under another root`
  )
  return documents.map((document) => document.filter((entry) => !isForeign(entry)))
}
