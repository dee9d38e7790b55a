import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { liveClock } from "../../../schedules/internal/time.ts"

/** A platform's timer fires at once if it is set for longer. */
const maxTimerMillis = 2 ** 31 - 1

const sleep = (duration: Duration.Duration): Effect.Effect<void> =>
  Effect.callback((resume) => {
    const millis = Duration.toMillis(duration)
    const rest = millis > maxTimerMillis ? sleep(Duration.millis(millis - maxTimerMillis)) : Effect.void
    const timer = setTimeout(() => resume(rest), Math.min(millis, maxTimerMillis))
    // In a browser it is a number, and there is no process to hold.
    timer.unref?.()
    return Effect.sync(() => clearTimeout(timer))
  })

let background: Clock.Clock | undefined

/** The real clock, with sleeps that do not keep the process alive. Any other clock is returned as it is. */
export const inBackground = (clock: Clock.Clock): Clock.Clock => {
  if (clock !== liveClock) return clock
  background ??= Object.create(clock, { sleep: { value: sleep } }) as Clock.Clock
  return background
}
