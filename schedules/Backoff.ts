/** Capped exponential backoff with jitter, as an ordinary `Schedule`. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import { check, checkedMillis } from "./internal/arguments.ts"
import { Delays, jitters } from "./internal/Delays.ts"

/**
 * Where a delay is drawn from, given the exponential delay `d`:
 * - `"full"`: 0 to `d`. Spreads a crowd best.
 * - `"equal"`: `d / 2` to `d`.
 * - `"proportional"`: `d` ± `spread`.
 * - `"decorrelated"`: `initial` to three times the previous delay. Ignores `factor`.
 * - `"none"`: exactly `d`.
 */
export type Jitter = (typeof jitters)[number]

export { jitters }

export interface Options {
  /** The first delay, before jitter. Default: 200 ms, or `max` if that is shorter. */
  readonly initial?: Duration.Input | undefined
  /** Default: 2. */
  readonly factor?: number | undefined
  /** No delay is longer, jitter included. Default: 5 s, or `initial` if that is longer. */
  readonly max?: Duration.Input | undefined
  /** Default: `"full"`. */
  readonly jitter?: Jitter | undefined
  /** For proportional jitter, as a fraction. Default: 0.2. */
  readonly spread?: number | undefined
}

export const defaults = { initial: 200, factor: 2, max: 5_000, jitter: "full", spread: 0.2 } as const

/**
 * Delays that grow by `factor` up to `max`, for ever: bound it with `Schedule.upTo`. Its output is the delay.
 * Throws an `IllegalArgumentError` for a bad option.
 *
 * ```ts
 * Effect.retry(call, Backoff.exponential({ initial: "100 millis" }).pipe(Schedule.upTo({ times: 3 })))
 * ```
 */
export const exponential = (options: Options = {}): Schedule.Schedule<Duration.Duration> => {
  const { factor = defaults.factor, jitter = defaults.jitter, spread = defaults.spread } = options
  const initial = checkedMillis(
    "initial",
    options.initial ?? Math.min(defaults.initial, checkedMillis("max", options.max ?? Infinity))
  )
  const max = checkedMillis("max", options.max ?? Math.max(defaults.max, initial))
  check(Number.isFinite(initial), "initial", options.initial, "a finite duration")
  check(max >= initial, "max", options.max, "a duration no shorter than initial")
  check(Number.isFinite(factor) && factor >= 1, "factor", factor, "a number of 1 or more")
  check(spread >= 0 && spread <= 1, "spread", spread, "a fraction from 0 to 1")
  check(jitters.includes(jitter), "jitter", jitter, jitters.join(", "))

  return Schedule.fromStep(
    Effect.sync(() => {
      const delays = new Delays({ initial, factor, max, jitter, spread })
      return () =>
        Effect.map(Random.next, (chance): [Duration.Duration, Duration.Duration] => {
          const duration = Duration.millis(delays.next(chance))
          return [duration, duration]
        })
    })
  )
}
