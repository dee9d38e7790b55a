import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"

/** The platform's clock, which is in use unless another is provided. */
export const liveClock: Clock.Clock = Context.get(Context.empty(), Clock.Clock)

const platform = performance
const platformOrigin = Number(liveClock.monotonicTimeNanosUnsafe()) / 1e6 - platform.now()

/**
 * Monotonic milliseconds: the unit of every instant and span inside the package. Effect gives the platform's time only as a
 * bigint, which costs three times as much to read.
 */
export const nowOf = (clock: Clock.Clock): number =>
  clock.monotonicTimeNanosUnsafe === liveClock.monotonicTimeNanosUnsafe
    ? platformOrigin + platform.now()
    : Number(clock.monotonicTimeNanosUnsafe()) / 1e6

const durationFields = new Set([
  "weeks",
  "days",
  "hours",
  "minutes",
  "seconds",
  "milliseconds",
  "microseconds",
  "nanoseconds"
])

/** Whether this is the `{ seconds: 2 }` form of `Duration.Input`. */
export const isDurationObject = (input: unknown): input is Record<string, unknown> =>
  Predicate.isObject(input) &&
  Object.keys(input).length > 0 &&
  Object.keys(input).every((field) => durationFields.has(field))

const isAmount = (input: unknown): boolean => typeof input === "number" && !Number.isNaN(input)

/** The milliseconds in a `Duration.Input`. Stricter than Effect, which reads NaN and `{ second: 2 }` as zero. */
export const millisOf = (input: unknown): number | undefined => {
  const wellFormed =
    isAmount(input) ||
    Duration.isDuration(input) ||
    typeof input === "string" ||
    typeof input === "bigint" ||
    (Array.isArray(input) && input.every(isAmount)) ||
    (isDurationObject(input) && Object.values(input).every((amount) => amount === undefined || isAmount(amount)))
  if (!wellFormed) return undefined
  return Option.getOrUndefined(Option.map(Duration.fromInput(input as Duration.Input), Duration.toMillis))
}
