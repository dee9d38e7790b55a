import { readMillis } from "../../internal/options/durations.ts"

/** A scenario's times run from microseconds to days, so `"60"` could mean any of them. */
export const lacksUnit = (input: unknown): boolean => typeof input === "string" && Number(input) > 0

export const readTime = (input: unknown): number | undefined => (lacksUnit(input) ? undefined : readMillis(input))
