// Sorts the entries under `resilience4j` into sections, configs and instances. Later documents override earlier ones.
import { type Findings, shown } from "../Findings.ts"
import { type Document, type Entry, isEmpty, whereIs } from "../source/entries.ts"
import { Block, type Setting } from "./Block.ts"
import { type Part, readProperty } from "./readProperty.ts"
import {
  groupsOf,
  inert,
  inertSections,
  kinds,
  type Property,
  propertiesOf,
  type Section,
  sections,
  spelt
} from "./sections.ts"
import * as V from "./values.ts"

export interface Collected {
  readonly section: Section
  readonly configs: Map<string, Block>
  readonly instances: Map<string, Block>
  aspectOrder?: Setting<number>
}

const listOf = (names: Iterable<string>): string => [...names].join(", ")

const lookUp = <A>(table: Readonly<Record<string, A>> = {}, written: string): A | undefined =>
  table[spelt(Object.keys(table), written) ?? ""]

const adviceFor = (section: Section, written: string): string => {
  const replacement = lookUp(section.classKeys, written)
  if (replacement) return `a Java class cannot carry over, so it is ignored; in code, use ${replacement}`
  const meant = lookUp(section.mistakes, written)
  if (meant) return `unknown key, ignored (by Resilience4j too); did you mean ${meant}?`
  const home = sections.find((other) => spelt(other.properties, written))
  if (home) return `unknown key in this section, ignored (by Resilience4j too); it belongs under ${home.name}`
  return `unknown key, ignored (by Resilience4j too); ${section.name} takes ${listOf(propertiesOf(section))}`
}

export const collect = (documents: ReadonlyArray<Document>, findings: Findings): ReadonlyArray<Collected> => {
  const all = sections.map((section): Collected => ({ section, configs: new Map(), instances: new Map() }))
  const inertKeys = new Map<string, Set<string>>()
  /** The present document's entries. They are read together, since a list replaces a list as a whole. */
  const pending = new Map<Block, Map<Property, { modern: Array<Part>; legacy: Array<Part> }>>()

  const isInert = (entry: Entry, names: ReadonlyArray<string>, written: string): boolean => {
    const name = spelt(names, written)
    if (name) inertKeys.set(entry.source, (inertKeys.get(entry.source) ?? new Set()).add(name))
    return name !== undefined
  }

  const expectNothing = (entry: Entry, expected: string): void => {
    if (!isEmpty(entry.value) && entry.value !== "")
      findings.error(whereIs(entry), `is a single value; allowed: ${expected}`)
  }

  const placeProperty = (entry: Entry, section: Section, block: Block, [written, ...below]: ReadonlyArray<string>) => {
    if (written === undefined) return expectNothing(entry, "a map of properties")
    const modern = spelt(propertiesOf(section), written)
    const property = modern ?? lookUp(section.legacy, written)
    if (property === undefined) {
      if (isInert(entry, inert, written)) return
      const dotted = below.some((segment) => spelt(propertiesOf(section), segment))
      const advice = dotted ? 'ignored; a name with dots in it must be written "[a.b]"' : adviceFor(section, written)
      return findings.warn(whereIs(entry), advice)
    }
    const properties = pending.get(block) ?? new Map()
    const parts = properties.get(property) ?? { modern: [], legacy: [] }
    parts[modern ? "modern" : "legacy"].push({ entry, below })
    pending.set(block, properties.set(property, parts))
  }

  const placeInSection = (entry: Entry, collected: Collected, [written, name, ...rest]: ReadonlyArray<string>) => {
    const { section } = collected
    if (written === undefined) return expectNothing(entry, "configs and instances")
    if (section.aspect && spelt([section.aspect.key], written)) {
      const value = readProperty(V.integer, [{ entry, below: [] }], findings)
      if (value !== undefined) collected.aspectOrder = { value, where: whereIs(entry), depth: 0 }
      return
    }
    const group = spelt(groupsOf(section), written)
    if (group === undefined) {
      if (isInert(entry, inert, written)) return
      return findings.warn(whereIs(entry), "unknown key, ignored; settings go under instances.NAME or configs.NAME")
    }
    if (name === undefined) return expectNothing(entry, "a map of names")
    const blocks = group === "configs" ? collected.configs : collected.instances
    const block = blocks.get(name) ?? new Block(`${entry.source}: ${shown(entry.path.slice(0, 4).join("."))}`)
    blocks.set(name, block)
    placeProperty(entry, section, block, rest)
  }

  const place = (entry: Entry) => {
    const [, written, ...rest] = entry.path
    if (written === undefined) return expectNothing(entry, "sections such as circuitbreaker")
    const collected = all.find(({ section }) => spelt([section.name], written))
    if (collected) placeInSection(entry, collected, rest)
    else if (!isInert(entry, inertSections, written)) {
      findings.warn(
        whereIs(entry),
        `unknown section, ignored; the sections are ${listOf(sections.map(({ name }) => name))}`
      )
    }
  }

  for (const document of documents) {
    document.forEach(place)
    for (const [block, properties] of pending) {
      for (const [property, { modern, legacy }] of properties) {
        const [first, ...others] = modern.length > 0 ? modern : legacy
        if (first === undefined) continue
        if (legacy[0]) {
          const fate = modern.length > 0 ? `ignored, since ${property} is set too` : `read as ${property}. Rename it`
          findings.warn(whereIs(legacy[0].entry), `an old key, which Resilience4j no longer reads; ${fate}`)
        }
        const value = readProperty<unknown>(kinds[property], [first, ...others], findings)
        if (value !== undefined) block.set(property, value, whereIs(first.entry))
      }
    }
    pending.clear()
  }
  for (const [source, names] of inertKeys) {
    findings.warn(source, `keys for Spring's monitoring and threads have no effect here, and can go: ${listOf(names)}`)
  }
  return all
}
