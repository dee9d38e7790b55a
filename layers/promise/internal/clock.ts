// The real clock, with timers that hold the process open only while a caller awaits something.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"

/** A platform's timer fires at once if it is set for longer. */
const maxTimerMillis = 2 ** 31 - 1

const real = Context.get(Context.empty(), Clock.Clock)
const timers = new Set<NodeJS.Timeout>()
let awaited = 0

// On some runtimes a timer is a number, hence each `?.`.
export const holdProcess = (): void => {
  if (awaited++ === 0) for (const timer of timers) timer.ref?.()
}

export const releaseProcess = (): void => {
  if (--awaited === 0) for (const timer of timers) timer.unref?.()
}

const sleep = (duration: Duration.Duration): Effect.Effect<void> => {
  const millis = Duration.toMillis(duration)
  if (millis <= 0 || millis > maxTimerMillis) return real.sleep(duration)
  return Effect.callback((resume) => {
    const timer = setTimeout(() => {
      timers.delete(timer)
      resume(Effect.void)
    }, millis)
    timers.add(timer)
    if (awaited === 0) timer.unref?.()
    return Effect.sync(() => {
      timers.delete(timer)
      clearTimeout(timer)
    })
  })
}

const clock: Clock.Clock = Object.create(real, { sleep: { value: sleep } })

/** Any other clock, such as a test's, stays. */
export const withOwnClock = (context: Context.Context<never>): Context.Context<never> =>
  Context.get(context, Clock.Clock) === real ? Context.add(context, Clock.Clock, clock) : context
