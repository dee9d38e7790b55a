/** Waiting as long as a failure asks. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { checkedMillis } from "./internal/arguments.ts"
import { defaultMaxRetryAfter } from "./internal/failures.ts"
import { readError } from "./internal/reader/read.ts"
import { millisOf } from "./internal/time.ts"

export interface Options<Failure> {
  /** The longest wait to accept. A failure that asks for more ends the schedule. Default: 60 s. */
  readonly max?: Duration.Input | undefined
  /** Default: the `Retry-After` or `retry-after-ms` of any client's error, or else a `retryAfter` field. */
  readonly read?: ((failure: Failure) => Duration.Input | undefined) | undefined
}

/**
 * Makes each delay the longer of the schedule's and the one that the failure asks for.
 *
 * ```ts
 * Backoff.exponential().pipe(RetryAfter.honour({ max: "10 seconds" }), Schedule.upTo({ times: 3 }))
 * ```
 */
export const honour = <Failure = unknown>(
  options: Options<Failure> = {}
): (<Out, In, E, R>(self: Schedule.Schedule<Out, In, E, R>) => Schedule.Schedule<Out, In & Failure, E, R>) => {
  const max = checkedMillis("max", options.max ?? defaultMaxRetryAfter)
  const asked = ({ input, now }: Schedule.InputMetadata<Failure>): number =>
    (options.read ? millisOf(options.read(input)) : readError(input, () => now).retryAfter) ?? 0

  return <Out, In, E, R>(self: Schedule.Schedule<Out, In & Failure, E, R>) =>
    Schedule.modifyDelay(
      Schedule.while(self, (step) => asked(step) <= max),
      (step) => Effect.succeed(Duration.max(step.duration, Duration.millis(asked(step))))
    )
}
