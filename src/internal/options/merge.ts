import * as Predicate from "effect/Predicate"
import { fieldOf } from "../../../schedules/internal/failures.ts"
import { isDurationObject } from "../../../schedules/internal/time.ts"

/** Options as written, in code or in a file, before any check. */
export type Written = Readonly<Record<string, unknown>>

/** Whether this is a group of options, and not a single value such as a Duration or a Schedule. */
export const isSection = (input: unknown): input is Written =>
  Predicate.isObject(input) &&
  [Object.prototype, null].includes(Object.getPrototypeOf(input)) &&
  !isDurationObject(input)

/** The value at a dotted path such as `retry.maxAttempts`. */
export const valueAt = (options: Written, option: string): unknown =>
  option.split(".").reduce<unknown>(fieldOf, options)

/** Options that cannot stand together. Setting one drops its rivals from the layer below. */
const rivals = new Map([
  ["consecutive", ["calls", "time"]],
  ["calls", ["consecutive"]],
  ["time", ["consecutive"]],
  ["backoff", ["schedule"]],
  ["schedule", ["backoff"]]
])

/** In a layer, takes away the value below it, so that the option has its default. Merging uses it up. */
export const unset: unique symbol = Symbol("unset")

/** Lays options over others. Sections merge, anything else (a list too) replaces, and `undefined` says nothing. */
export const merge = (below: Written, above: Written): Written => {
  const given = Object.entries(above).filter(([, value]) => value !== undefined)
  const merged = new Map(Object.entries(below))
  for (const [option] of given) for (const rival of rivals.get(option) ?? []) merged.delete(rival)
  for (const [option, value] of given) {
    const lower = merged.get(option)
    if (value === unset) merged.delete(option)
    else merged.set(option, isSection(value) ? merge(isSection(lower) ? lower : {}, value) : value)
  }
  return Object.fromEntries(merged)
}
