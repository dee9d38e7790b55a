import * as Predicate from "effect/Predicate"
import { byLine, type Detect, linesOf } from "./Format.ts"

/** Logs nest a field a level or two down. Anything deeper is a payload. */
const maxDepth = 4

const flatten = (object: object, prefix = "", depth = 1, fields = new Map<string, unknown>()) => {
  for (const [name, value] of Object.entries(object)) {
    if (!Predicate.isObject(value)) fields.set(prefix + name, value)
    else if (depth < maxDepth) flatten(value, `${prefix}${name}.`, depth + 1, fields)
  }
  return fields
}

const fieldsOf = (line: string) => {
  if (!line.startsWith("{")) return undefined
  try {
    return flatten(JSON.parse(line))
  } catch {
    return undefined
  }
}

/** An object on each line. A nested field is the column `request.duration`. */
export const jsonLines: Detect = (head) => {
  if (/^\s*(\[\s*\{|\{\s*\n)/.test(head)) {
    throw new Error("is JSON, but not with an object on each line; convert it, as with jq -c '.[]'")
  }
  const objects = linesOf(head).flatMap((line) => fieldsOf(line.trim()) ?? [])
  if (objects.length === 0) return undefined
  return {
    name: "JSON Lines",
    columns: [...new Set(objects.flatMap((fields) => [...fields.keys()]))],
    hasDecimalPoint: true,
    read: byLine((line) => {
      const fields = fieldsOf(line)
      return fields && ((column) => String(fields.get(column) ?? ""))
    })
  }
}
