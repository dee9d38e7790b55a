import * as Predicate from "effect/Predicate"
import type { Cost } from "../../extend/Pattern.ts"

/** What a cost takes from one limit. */
export const amountOf = (cost: Cost, limit: string, ifLeftOut = 1): number =>
  typeof cost === "number" ? cost : Object.hasOwn(cost, limit) ? (cost[limit] ?? ifLeftOut) : ifLeftOut

const isAmount = (value: unknown): boolean => typeof value === "number" && value >= 0 && value < Infinity

/** A Map or a Promise has no entries, and would pass for a cost that names no limit. */
export const isByName = (cost: unknown): cost is Readonly<Record<string, unknown>> =>
  Predicate.isObject(cost) && !(Symbol.toStringTag in cost)

/** The option that is wrong, its value and what is allowed, unless this is a cost for limits of these names. */
export const faultIn = (
  option: string,
  cost: unknown,
  names: ReadonlySet<string>
): readonly [option: string, value: unknown, allowed: string] | undefined => {
  if (isAmount(cost)) return undefined
  if (!isByName(cost)) {
    return [option, cost, "a number of 0 or more, or such a number for each limit by name"]
  }
  for (const [name, amount] of Object.entries(cost)) {
    if (!names.has(name)) return [`${option}.${name}`, amount, `no such limit; the limits are ${[...names].join(", ")}`]
    if (!isAmount(amount)) return [`${option}.${name}`, amount, "a number of 0 or more"]
  }
  return undefined
}

/** What some calls take from a limit together. With no limit, how many they are. */
export interface Demand {
  of(limit?: string): number
}

/** The running total of some calls' costs. It holds for limits that a reload adds later, too. */
export class CostTotal implements Demand {
  calls = 0
  private forEveryLimit = 0
  private extra: Map<string, number> | undefined = undefined

  of(limit?: string): number {
    return limit === undefined ? this.calls : this.forEveryLimit + (this.extra?.get(limit) ?? 0)
  }

  /** A `sign` of -1 takes the call out again. */
  add(cost: Cost, sign: 1 | -1 = 1): void {
    this.calls += sign
    if (this.calls === 0) {
      // Sums of fractions are inexact, and would drift.
      this.forEveryLimit = 0
      this.extra = undefined
    } else if (typeof cost === "number") this.forEveryLimit += sign * cost
    else {
      this.forEveryLimit += sign
      this.extra ??= new Map()
      for (const [name, amount] of Object.entries(cost)) {
        this.extra.set(name, (this.extra.get(name) ?? 0) + sign * (amount - 1))
      }
    }
  }
}
