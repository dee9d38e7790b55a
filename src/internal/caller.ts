import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import { badArgument } from "./options/check.ts"

/** Highest first. A priority's position is its rank. */
export const priorities = ["critical", "high", "normal", "low"] as const

export type Priority = (typeof priorities)[number]

/** 0 for the highest priority. */
export type Rank = 0 | 1 | 2 | 3
export type PerRank = [number, number, number, number]

/** Who a call is for, and how much it matters. One reference holds both, so a call looks it up once. */
export interface Caller {
  readonly priority: Priority
  readonly tenant: string | undefined
}

export const CurrentCaller: Context.Reference<Caller> = Context.Reference<Caller>("effect-resilience/Caller", {
  defaultValue: () => ({ priority: "normal", tenant: undefined })
})

export const normalRank = priorities.indexOf("normal") as Rank

/** The defect for a priority that is not one of ours, which only untyped code can give. */
export const badPriority = (policy: string, priority: Priority | undefined): Effect.Effect<never> | undefined =>
  priority === undefined || priorities.includes(priority)
    ? undefined
    : badArgument(policy, "priority", priority, priorities.join(", "))

/** A server may take a priority from a request's own words. One that is not ours then counts as normal. */
export const rankOf = (priority: Priority): Rank =>
  priority === "normal" || !priorities.includes(priority) ? normalRank : (priorities.indexOf(priority) as Rank)

/** Whether this key of a context is that of an open SQL transaction. The core imports no SQL module, so it goes by the name. */
export const isTransactionKey = (key: string): boolean => key.startsWith("effect/sql/SqlClient/Transaction")
