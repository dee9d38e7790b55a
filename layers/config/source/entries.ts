// Documents as flat lists of keys and values, in which dotted and nested keys look alike.

import { shown } from "../Findings.ts"
import { ownRoot, relaxed } from "../internals.ts"

type Scalar = string | number | boolean

export interface Entry {
  readonly path: ReadonlyArray<string>
  /** The whole key, as its author spelt it. */
  readonly key: string
  /** `null` is a key with nothing after it. */
  readonly value: Scalar | null | EmptyCollection
  /** The file, or "environment". */
  readonly source: string
}

type EmptyCollection = readonly [] | Record<string, never>

export type Document = ReadonlyArray<Entry>

/** A list is named by its first entry, without the index. */
export const whereIs = (entry: Entry): string => `${entry.source}: ${shown(entry.key.replace(/\[0\]$/, ""))}`

export const isUnder =
  (root: string) =>
  (entry: Entry): boolean =>
    relaxed(entry.path[0] ?? "") === root

export const isIndex = (segment: string): boolean => /^\d+$/.test(segment)

export const isEmpty = (value: Entry["value"]): value is null | EmptyCollection => typeof value === "object"

/** `a.b[0]` has three segments, and `a[b.c]` two. */
export const segmentsOf = (key: string): Array<string> =>
  Array.from(key.matchAll(/\[([^[\]]+)\]|[^.[\]]+/g), (match) => match[1] ?? match[0])

export const flatten = (document: unknown, source: string): Document => {
  const entries: Array<Entry> = []
  const visit = (node: unknown, path: ReadonlyArray<string>, key: string): void => {
    const children = typeof node === "object" && node !== null ? Object.entries(node) : []
    if (children.length === 0 && path.length > 0) entries.push({ path, key, value: node as Entry["value"], source })
    for (const [name, child] of children) {
      // Our own format takes names as they are, so that a policy can be called "api.example.com".
      const segments = relaxed(path[0] ?? "") === ownRoot ? [name] : segmentsOf(name)
      const step = Array.isArray(node) ? `[${name}]` : key === "" || name.startsWith("[") ? name : `.${name}`
      // No setting lies this deep, and a key made of dots must not be copied once for each of its children.
      visit(child, [...path, ...segments].slice(0, 16), key + step)
    }
  }
  visit(document, [], "")
  return entries
}

/** The items of a list, whether it was written as a sequence, with indexes, or with commas. */
export const itemsOf = (values: ReadonlyArray<Entry["value"]>): Array<string> =>
  values
    .flatMap((value) => (isEmpty(value) ? [] : String(value).split(",")))
    .map((item) => item.trim())
    .filter((item) => item !== "")
