// Spring's ${NAME:default}.
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Str from "effect/String"
import { type Findings, shown, unusable } from "../Findings.ts"
import type { InvalidPolicyFile } from "../InvalidPolicyFile.ts"
import { relaxed } from "../internals.ts"
import { type Document, type Entry, isEmpty, segmentsOf, whereIs } from "./entries.ts"

const limits = { depth: 32, length: 10_000, expansions: 50_000, characters: 8_000_000 }

/** The value of a property in the `ConfigProvider`: `a.b-c` is also found as `A_B_C` and as `A_BC`. */
export const fromEnvironment: (name: string) => Effect.Effect<string | undefined, InvalidPolicyFile> =
  Effect.fnUntraced(
    function* (name: string) {
      const provider = yield* ConfigProvider.ConfigProvider
      const segments = segmentsOf(name)
      const upperCase = [segments.map(Str.configCase), segments.map((segment) => relaxed(segment).toUpperCase())]
      for (const path of [[name], segments, ...upperCase]) {
        const node = yield* provider.load(path)
        if (node?.value !== undefined) return node.value
      }
      return undefined
    },
    Effect.mapError((error) => unusable("environment", error.message))
  )

/** The first placeholder of a text, split at the first colon that is not inside another placeholder. */
const firstPlaceholder = (text: string) => {
  const start = text.indexOf("${")
  let colon: number | undefined
  for (let end = start + 1, open = 0; start >= 0 && end < text.length; end++) {
    if (text[end] === ":" && open === 1) colon ??= end
    if (text[end] === "{") open++
    if (text[end] === "}" && --open === 0) {
      const fallback = colon === undefined ? undefined : text.slice(colon + 1, end)
      return {
        before: text.slice(0, start),
        name: text.slice(start + 2, colon ?? end),
        fallback,
        rest: text.slice(end + 1)
      }
    }
  }
  return undefined
}

const lookupKey = (path: ReadonlyArray<string>): string => path.map(relaxed).join(".")

/**
 * Fills in the placeholders of `wanted`, from the environment and then from the entries of `all`. An entry with a
 * placeholder that has no value is reported and left out.
 */
export const resolvePlaceholders: (
  wanted: ReadonlyArray<Document>,
  all: ReadonlyArray<Document>,
  findings: Findings
) => Effect.Effect<Array<Document>, InvalidPolicyFile> = Effect.fnUntraced(function* (wanted, all, findings) {
  const properties = new Map(all.flat().map(({ path, value }) => [lookupKey(path), isEmpty(value) ? "" : `${value}`]))
  let expansions = 0
  let characters = 0

  const expand: (entry: Entry, text: string, depth: number) => Effect.Effect<string | undefined, InvalidPolicyFile> =
    Effect.fnUntraced(function* (entry, text, depth) {
      const refuse = (problem: string) => unusable(whereIs(entry), problem)
      if (depth > limits.depth)
        return yield* refuse(`its placeholders form a cycle, or nest past ${limits.depth} levels`)
      let done = ""
      let rest = text
      while (true) {
        characters += rest.length
        if (done.length + rest.length > limits.length) return yield* refuse("is past the limit of 10,000 characters")
        if (characters > limits.characters) return yield* refuse("the values expand past 8 million characters")
        const found = firstPlaceholder(rest)
        if (found === undefined) return done + rest
        if (++expansions > limits.expansions) return yield* refuse("placeholders expand more than 50,000 times")
        const name = yield* expand(entry, found.name, depth + 1)
        if (name === undefined) return undefined
        const written = (yield* fromEnvironment(name)) ?? properties.get(lookupKey(segmentsOf(name))) ?? found.fallback
        if (written === undefined) {
          const placeholder = shown(name)
          findings.error(whereIs(entry), `\${${placeholder}} has no value; set it, or write \${${placeholder}:default}`)
          return undefined
        }
        const value = yield* expand(entry, written, depth + 1)
        if (value === undefined) return undefined
        done += found.before + value
        rest = found.rest
      }
    })

  const documents: Array<Document> = []
  for (const document of wanted) {
    const resolved: Array<Entry> = []
    for (const entry of document) {
      const value = typeof entry.value === "string" ? (yield* expand(entry, entry.value, 0))?.trim() : entry.value
      if (value !== undefined) resolved.push({ ...entry, value })
    }
    documents.push(resolved)
  }
  return documents
})
