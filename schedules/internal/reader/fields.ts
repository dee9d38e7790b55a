// Looks into values of unknown shape. A getter or a proxy that throws must not cost the caller a result.
import * as Predicate from "effect/Predicate"

export const fieldOf = (value: unknown, name: string): unknown => {
  try {
    return Predicate.isObjectKeyword(value) ? (value as Record<string, unknown>)[name] : undefined
  } catch {
    return undefined
  }
}

export const fieldAt = (value: unknown, ...path: ReadonlyArray<string>): unknown => path.reduce(fieldOf, value)

export const hasMethod = (value: unknown, name: string): boolean => typeof fieldOf(value, name) === "function"

/** `undefined` if there is no such method, or it throws. */
export const callMethod = (value: unknown, name: string, ...args: ReadonlyArray<unknown>): unknown => {
  const method = fieldOf(value, name)
  try {
    return typeof method === "function" ? method.apply(value, args) : undefined
  } catch {
    return undefined
  }
}

export const keysOf = (value: unknown): ReadonlyArray<string> => {
  try {
    return Object.keys(value ?? {})
  } catch {
    return []
  }
}

export const textOf = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined)

export const tagOf = (value: unknown): string | undefined => textOf(fieldOf(value, "_tag"))
