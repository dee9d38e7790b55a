import * as Duration from "effect/Duration"
import { DeadlineExceeded, TimedOut } from "../Errors.ts"
import type { Call } from "../extend/contract.ts"
import { makeError } from "../extend/Refusal.ts"
import type { Expired } from "../internal/events.ts"
import type { Pipeline } from "./Frame.ts"

/** Counts and reports an attempt that ran past this timeout or, with none, past its deadline. */
export const expire = (policy: Pipeline, call: Call, timeout: number | undefined): TimedOut | DeadlineExceeded => {
  const error =
    timeout === undefined
      ? makeError(DeadlineExceeded, { _tag: "DeadlineExceeded", policy: policy.name })
      : makeError(TimedOut, { _tag: "TimedOut", policy: policy.name, timeout: Duration.millis(timeout) })
  policy.counts[timeout === undefined ? "deadlineExceeded" : "timedOut"]++
  policy.emit<Expired>({ _tag: "Expired", policy: policy.name, key: call.key, error }, call)
  return error
}
