// Spring's environment variables, such as RESILIENCE4J_RETRY_INSTANCES_ORDERS_MAXATTEMPTS.
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import { unusable } from "../Findings.ts"
import type { InvalidPolicyFile } from "../InvalidPolicyFile.ts"
import { type Leaf, leavesAt, relaxed } from "../internals.ts"
import { type Document, isIndex } from "../source/entries.ts"
import { groupsOf, propertiesOf, root, sections, spelt } from "./sections.ts"

type Words = ReadonlyArray<string>

/** The one of `names` that the first words spell, and the words after it. */
const take = (names: Words, words: Words): readonly [string, Words] | undefined => {
  for (let length = 1; length <= words.length; length++) {
    const name = spelt(names, words.slice(0, length).join(""))
    if (name !== undefined) return [name, words.slice(length)]
  }
  return undefined
}

/** The key that a variable stands for. `undefined` if it is none of Resilience4j's, as a placeholder's may be. */
const pathOf = ({ path }: Leaf, namesInFiles: ReadonlyMap<string, string>): Words | undefined => {
  const [sectionName, inSection = []] =
    take(
      sections.map(({ name }) => name),
      path.slice(1)
    ) ?? []
  const section = sections.find(({ name }) => name === sectionName)
  if (section === undefined) return undefined
  if (section.aspect && take([section.aspect.key], inSection)) return [root, section.name, section.aspect.key]
  const [group, inGroup = []] = take(groupsOf(section), inSection) ?? []
  if (group === undefined || inGroup.length < 2) return undefined
  const index = inGroup.slice(-1).filter(isIndex)
  const words = inGroup.slice(0, inGroup.length - index.length)
  const properties = [...propertiesOf(section), ...Object.keys(section.legacy ?? {})]
  const found = words.findIndex((_, start) => start > 0 && spelt(properties, words.slice(start).join("")))
  const name = words.slice(0, found).join("-").toLowerCase()
  return [root, section.name, group, namesInFiles.get(relaxed(name)) ?? name, words.slice(found).join(""), ...index]
}

/** The variables as one more document. Since they have no case, names are spelt as `documents` spell them. */
export const environmentDocument: (documents: ReadonlyArray<Document>) => Effect.Effect<Document, InvalidPolicyFile> =
  Effect.fnUntraced(
    function* (documents: ReadonlyArray<Document>) {
      const names = documents.flat().flatMap(({ path }) => path.slice(3, 4))
      const namesInFiles = new Map(names.map((name) => [relaxed(name.replaceAll(".", "")), name]))
      const leaves = yield* leavesAt(yield* ConfigProvider.ConfigProvider, [root.toUpperCase()])
      return leaves.flatMap((leaf) => {
        const path = pathOf(leaf, namesInFiles)
        if (path === undefined || leaf.value === undefined) return []
        return [{ path, key: leaf.path.join("_"), value: leaf.value.trim(), source: "environment" }]
      })
    },
    Effect.mapError((error) => unusable("environment", error.message))
  )
