import * as Cause from "effect/Cause"
import { format } from "effect/Formatter"
import { millisOf } from "./time.ts"

/** Schedules are plain values, with no error channel to build them in, so a bad argument throws. */
export const check = (valid: boolean, name: string, value: unknown, allowed: string): void => {
  if (!valid) throw new Cause.IllegalArgumentError(`${name} is ${format(value)}; allowed: ${allowed}`)
}

export const checkedMillis = (name: string, value: unknown): number => {
  const millis = millisOf(value) ?? Number.NaN
  check(millis >= 0, name, value, "a duration of zero or more")
  return millis
}
