import type * as Exit from "effect/Exit"
import type * as Schedule from "effect/Schedule"
import * as Backoff from "../../../schedules/Backoff.ts"
import { defaultMaxRetryAfter } from "../../../schedules/internal/failures.ts"
import * as Options from "../../extend/Options.ts"
import { type AnySchedule, backoffOptions, backoffWaits, checkBackoff, readSchedule, type Waits } from "../backoff.ts"

type When = Options.Inspect<Exit.Exit<unknown, unknown>, boolean | undefined>

const fields = {
  /** Attempts in all, the first included. Default: 3. */
  maxAttempts: Options.withDefault(Options.whole(1), 3),
  /** The waits between attempts. Default: from 200 ms, doubling to 5 s, with full jitter. */
  backoff: backoffOptions,
  /** In place of `backoff`. It is used as given, gets the error or value as its input, and needs `maxAttempts`. */
  schedule: Options.field<AnySchedule, Schedule.Schedule<unknown, never>>("a Schedule", false, readSchedule),
  /** Decides, in place of the outcome, whether to retry. It sees values too. Idempotency still applies. */
  when: Options.callback<When>("a function from the Exit to a boolean"),
  /** A failure that asks for a longer wait is not retried. Default: 60 s. */
  maxRetryAfter: Options.withDefault(Options.duration("of 0 or more", "or Infinity"), defaultMaxRetryAfter)
}

export interface RetryOptions extends Options.InputOf<typeof fields> {}

export interface RetrySettings extends Omit<Options.SettingsOf<typeof fields>, keyof Waits>, Waits {}

export const options: Options.Section<RetryOptions, RetrySettings> = Options.section("retry", fields, {
  repeats: true,
  rules: (rules) => {
    rules.refuse(rules.has("schedule") && !rules.has("maxAttempts"), "maxAttempts", "a whole number, beside a schedule")
    rules.refuse(rules.has("schedule") && rules.has("backoff"), "backoff", "a backoff or a schedule, not both")
    checkBackoff(rules, "backoff")
  },
  settings: ({ schedule, backoff = {}, ...rest }) => ({
    ...rest,
    ...(schedule ? { schedule, backoff: undefined } : backoffWaits(backoff, Backoff.defaults))
  })
})
