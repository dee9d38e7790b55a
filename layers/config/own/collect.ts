// Sorts the entries under `resilience` into defaults, bases and policies. Later documents override earlier ones.

import type { Written } from "../../../src/extend/Options.ts"
import type { Shape } from "../catalog.ts"
import { type Findings, quoted, shown } from "../Findings.ts"
import { merge } from "../internals.ts"
import { markedOctal } from "../source/documents.ts"
import { type Document, type Entry, isEmpty, isIndex, whereIs } from "../source/entries.ts"

/** The defaults, a base or a policy, without what it inherits. */
export class Member {
  options: Written = {}
  base: { readonly value: string; readonly where: string } | undefined
  private readonly key: string
  private readonly source: string
  private readonly sources = new Map<string, string>()

  constructor(key: string, source: string) {
    this.key = key
    this.source = source
  }

  /** Notes which file an option, and each section around it, was last written in. */
  note(path: ReadonlyArray<string>, source: string): void {
    for (let end = 1; end <= path.length; end++) this.sources.set(path.slice(0, end).join("."), source)
  }

  whereIs(option: string): string {
    return `${this.sources.get(option) ?? this.source}: ${shown(option === "" ? this.key : `${this.key}.${option}`)}`
  }
}

export interface Collected {
  readonly defaults: Member | undefined
  readonly bases: ReadonlyMap<string, Member>
  readonly policies: ReadonlyMap<string, Member>
}

type Tree = Record<string, unknown>

const optionValue = ({ value }: Entry, path: ReadonlyArray<string>, options: Shape): unknown => {
  if (typeof value === "string" && markedOctal.test(value)) return value.replace("_", "")
  // `retry:` with nothing after it is a section with its defaults.
  const shape = path.reduce<Shape | undefined>((parent, name) => parent?.fields?.get(name), options)
  return value === null && shape?.fields ? {} : value
}

const put = (tree: Tree, path: ReadonlyArray<string>, entry: Entry, options: Shape): void => {
  const inList = entry.key.endsWith("]") && isIndex(path.at(-1) ?? "") && path.length > 1
  const names = inList ? path.slice(0, -1) : path
  let node = tree
  for (const name of names.slice(0, -1)) {
    // Until they are cloned, trees have no prototype, so that no key of a file can reach one.
    const child = node[name]
    if (typeof child !== "object" || child === null || Object.getPrototypeOf(child)) node[name] = Object.create(null)
    node = node[name] as Tree
  }
  const name = names.at(-1) as string
  const [present, value] = [node[name], optionValue(entry, path, options)]
  if (inList && Array.isArray(present) && present.length > 0) present.push(value)
  else node[name] = inList ? [value] : value
}

export const collect = (documents: ReadonlyArray<Document>, options: Shape, findings: Findings): Collected => {
  const groups = {
    defaults: new Map<string, Member>(),
    bases: new Map<string, Member>(),
    policies: new Map<string, Member>()
  }

  for (const document of documents) {
    const trees = new Map<Member, Tree>()
    for (const entry of document) {
      const group = entry.path[1] === "defaults" || entry.path[1] === "bases" ? entry.path[1] : "policies"
      const nameAt = group === "bases" ? 2 : 1
      const [name, ...path] = entry.path.slice(nameAt)
      if (path.length === 0 && !isEmpty(entry.value)) {
        findings.error(whereIs(entry), `is ${quoted(entry.value)}; allowed: a section of options under a name`)
      }
      if (name === undefined) continue
      const member = groups[group].get(name) ?? new Member(entry.path.slice(0, nameAt + 1).join("."), entry.source)
      groups[group].set(name, member)
      if (path[0] === "extends") {
        if (path.length > 1 || isEmpty(entry.value)) findings.error(whereIs(entry), "must be the name of one base")
        else member.base = { value: String(entry.value), where: whereIs(entry) }
      } else if (path.length > 0) {
        const tree = trees.get(member) ?? Object.create(null)
        trees.set(member, tree)
        put(tree, path, entry, options)
        member.note(path, entry.source)
      }
    }
    for (const [member, tree] of trees) member.options = merge(member.options, structuredClone(tree))
  }
  return { ...groups, defaults: groups.defaults.get("defaults") }
}
