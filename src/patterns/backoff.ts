// The options for a series of waits, which a retry and an open breaker both have.
import * as Schedule from "effect/Schedule"
import * as Backoff from "../../schedules/Backoff.ts"
import type { BackoffSettings } from "../../schedules/internal/Delays.ts"
import * as Options from "../extend/Options.ts"

export type AnySchedule = Schedule.Schedule<unknown>

export type { BackoffSettings }

/** `backoff` describes the schedule, unless that is a user's own. */
export interface Waits {
  readonly schedule: AnySchedule
  readonly backoff: BackoffSettings | undefined
}

export const backoffOptions: Options.Field<Partial<BackoffSettings>, Backoff.Options> = Options.group({
  initial: Options.duration("of 0 or more", "finite"),
  factor: Options.atLeast(1),
  max: Options.duration("of 0 or more", "or Infinity"),
  jitter: Options.oneOf(Backoff.jitters),
  spread: Options.fraction("from 0")
})

export const readSchedule = (input: unknown): AnySchedule | undefined =>
  Schedule.isSchedule(input) ? (input as AnySchedule) : undefined

export const checkBackoff = (rules: Options.Rules, path: string): void => {
  const max = Options.readMillis(rules.at(`${path}.max`)) ?? Number.NaN
  const initial = Options.readMillis(rules.at(`${path}.initial`)) ?? Math.min(max, Backoff.defaults.initial)
  rules.refuse(max >= 0 && max < initial, `${path}.max`, "a duration no shorter than initial")
}

export const backoffWaits = (given: Partial<BackoffSettings>, defaults: BackoffSettings): Waits => {
  const initial = given.initial ?? Math.min(defaults.initial, given.max ?? Infinity)
  const backoff = { ...defaults, max: Math.max(defaults.max, initial), ...given, initial }
  return { backoff, schedule: Backoff.exponential(backoff) }
}
