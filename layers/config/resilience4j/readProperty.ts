// From the entries that one document has for a property to its value.
import { isSection, readMillis } from "../../../src/extend/Options.ts"
import { type Findings, quoted } from "../Findings.ts"
import { markedOctal } from "../source/documents.ts"
import { type Entry, isEmpty, isIndex, itemsOf, whereIs } from "../source/entries.ts"
import * as V from "./values.ts"

/** An entry, and what its key has after the property's name: a list's index, or a unit. */
export interface Part {
  readonly entry: Entry
  readonly below: ReadonlyArray<string>
}

export type Parts = readonly [Part, ...Array<Part>]

const listText = (parts: Parts, where: string, findings: Findings): string => {
  const indexes = new Set(parts.flatMap(({ below }) => below.map(Number)))
  if ([...indexes].some((index) => index >= indexes.size))
    findings.error(where, "its indexes must run from 0, with no gap")
  const text = itemsOf(parts.map(({ entry }) => entry.value)).join(",")
  if (!text.startsWith("[") || !text.endsWith("]")) return text
  if (text !== "[]") findings.warn(where, "Spring does not read [a,b] as a list here; read as one. Remove the brackets")
  return itemsOf([text.slice(1, -1)]).join(",")
}

/** `{ seconds: 3 }`, which Spring passes over in silence. */
const unitsText = (parts: Parts, where: string, findings: Findings): string | undefined => {
  const units = Object.fromEntries(
    parts.map(({ entry, below }) => [below.join("."), Number(entry.value ?? Number.NaN)])
  )
  const millis = isSection(units) ? undefined : readMillis(units)
  if (millis === undefined) return undefined
  findings.warn(where, `Spring ignores a duration written as a map of units; read as ${millis}ms. Write it so`)
  return `${millis}ms`
}

/** The text to convert. `undefined` if what is written has the wrong structure. */
const textOf = (kind: V.Kind<unknown>, parts: Parts, where: string, findings: Findings): string | undefined => {
  if (kind === V.classes) {
    const isList = parts.every(({ below }) => below.length <= 1 && below.every(isIndex))
    return isList ? listText(parts, where, findings) : undefined
  }
  if (parts.some(({ below }) => below.length > 0)) {
    return V.durations.has(kind) ? unitsText(parts, where, findings) : undefined
  }
  const values = parts.map(({ entry }) => entry.value ?? "")
  if (new Set(values.map(String)).size > 1) findings.warn(where, "is set twice, in two spellings; the last one applies")
  const value = values.at(-1) ?? ""
  return isEmpty(value) ? undefined : String(value)
}

/** The value, or `undefined` if there is none or it has been reported. */
export const readProperty = <A>(kind: V.Kind<A>, parts: Parts, findings: Findings): A | undefined => {
  const where = whereIs(parts[0].entry)
  const text = textOf(kind, parts, where, findings)
  if (text === "" && kind !== V.classes) {
    findings.warn(where, "has no value, so the inherited one or the default applies")
    return undefined
  }
  const value = text === undefined ? undefined : kind.read(text)
  if (value === undefined) {
    findings.error(where, `is ${text === undefined ? "a list or a map" : quoted(text)}; allowed: ${kind.allowed}`)
  } else if (markedOctal.test(text ?? "") && typeof value === "number") {
    findings.warn(where, `a leading zero makes a number octal in Spring's YAML; read as ${value}. Remove the zero`)
  }
  return value
}
