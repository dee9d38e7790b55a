// A response, unlike a failure, has no Cause to carry "retries were spent on this", and a handler may turn either into
// anything. So the client leaves a note with the request being served, and the server reads it when it answers.
import * as Context from "effect/Context"

export interface RetryNote {
  spent: boolean
}

export const CurrentRetryNote: Context.Reference<RetryNote | undefined> = Context.Reference<RetryNote | undefined>(
  "effect-resilience/RetryNote",
  { defaultValue: () => undefined }
)

export const noteRetriesSpent = (context: Context.Context<never>): void => {
  const note = Context.get(context, CurrentRetryNote)
  if (note !== undefined) note.spent = true
}

export const retriesWereSpent = (context: Context.Context<never>): boolean =>
  Context.get(context, CurrentRetryNote)?.spent === true
