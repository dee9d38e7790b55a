import type { Adapter } from "../../src/extend/index.ts"

/** Until the attempt's own timeout, or the call's deadline if that is sooner. */
export const timeLeft = (attempt: Adapter.Attempt): number =>
  Math.max(0, Math.min(attempt.remaining(), attempt.startedAt + attempt.timeout - attempt.now()))
