// When two targets are the same one, and what to call a target where others can read it.
import * as Equal from "effect/Equal"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { fieldOf } from "../../../schedules/internal/failures.ts"

const references = new WeakMap<object, symbol>()

/** Plain data may refer to itself. */
const maxDepth = 4

const isPlain = (value: object): value is Record<string, unknown> =>
  [Object.prototype, null].includes(Object.getPrototypeOf(value))

/**
 * A value for `Equal` to compare. Data is compared by content, since each lookup makes new objects. An instance of a
 * class is only itself: two clients whose fields are private would otherwise look alike.
 */
export const identityOf = (target: unknown, depth = 0): unknown => {
  if (typeof target !== "object" || target === null || Equal.isEqual(target)) return target
  if (target instanceof URL) return target.href
  if (depth < maxDepth) {
    if (Array.isArray(target)) return target.map((item) => identityOf(item, depth + 1))
    if (isPlain(target)) return Record.map(target, (field) => identityOf(field, depth + 1))
  }
  if (!references.has(target)) references.set(target, Symbol())
  return references.get(target)
}

export const maxLabelLength = 64

/** A word, a host or an address, perhaps with a port. */
const plainName = /^[\w.:[\]-]+$/
/** Targets may be API keys, which have longer runs of letters and digits than names do. */
const keyLike = /[a-z0-9]{16}|[\w-]{32}|^sk[-_]/i
/** As in `user:password`. */
const pairLike = /^[^:]*:(?!\d+$)[^:]*$/

const labelOfText = (text: string): string | undefined => {
  if (!text.includes("://"))
    return plainName.test(text) && !keyLike.test(text) && !pairLike.test(text) ? text : undefined
  // Only the origin: some providers put the key in the path. An `@` further on may end an unescaped password.
  const [, scheme, host] = /^([a-z][\w+.-]*:\/\/)(?:[^/?#]*@)?([\w.:,[\]-]+)(?:[/?#][^@]*)?$/i.exec(text) ?? []
  return host && `${scheme}${host}`
}

const namingFields = ["name", "id", "url", "origin", "host", "hostname", "address", "target"]

/** Of text, or of a value that prints as text, as a URL or an IP address does. */
const printedLabel = (value: unknown): string | undefined =>
  value !== undefined && value !== null && Predicate.isFunction(value.toString)
    ? labelOfText(value.toString())
    : undefined

/** A label that holds no credential, or undefined if nothing in the target is known to be safe to show. */
export const labelOf = (target: unknown): string | undefined => {
  const printed = printedLabel(target)
  if (printed !== undefined || !Predicate.isObject(target) || target instanceof URL) return printed
  const name = namingFields.map((field) => printedLabel(fieldOf(target, field))).find(Predicate.isString)
  const port = fieldOf(target, "port")
  return name !== undefined && Predicate.isNumber(port) ? `${name}:${port}` : name
}
