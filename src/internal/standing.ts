import * as Context from "effect/Context"

/** Highest first. A priority's position is its rank. */
export const priorities = ["critical", "high", "normal", "low"] as const

export type Priority = (typeof priorities)[number]

/** Who a call is for, and how much it matters. One reference holds both, so a call looks it up once. */
export interface Standing {
  readonly priority: Priority
  readonly tenant: string | undefined
}

export const CurrentStanding: Context.Reference<Standing> = Context.Reference<Standing>("effect-resilience/Standing", {
  defaultValue: () => ({ priority: "normal", tenant: undefined })
})

export const normalRank: number = priorities.indexOf("normal")

/** Only a cast can bring a priority that is not one of ours. It counts as normal. */
export const rankOf = (priority: Priority): number =>
  priority === "normal" || !priorities.includes(priority) ? normalRank : priorities.indexOf(priority)
