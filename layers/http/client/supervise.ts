// What a policy does for a body once the call has returned its headers.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Adapter from "../../../src/extend/Adapter.ts"
import { onCallerAbort } from "./callerAbort.ts"
import type { Download } from "./Download.ts"

/** How long a body that nobody reads keeps its permit, when no other limit would end it. */
const unreadMillis = 60_000

const none = Number.POSITIVE_INFINITY

/** Keeps the download to the call's time limits, and closes the attempt's hold when it ends, as a failure if it broke. */
export const supervise = (
  download: Download,
  attempt: Adapter.Attempt,
  idleTimeout: number | undefined
): Effect.Effect<void> => {
  const hold = attempt.hold()
  const release = Effect.suspend(() => {
    if (download.broke) hold.fail(download.broke)
    return hold.close()
  })
  if (download.ending !== undefined) return release

  const timer = hold.timer((error) => {
    // With a full buffer, it was the caller who was slow.
    if (error._tag === "TimedOut" && !download.paused) hold.fail(Cause.fail(error))
    download.stop(error)
  })
  // An inherited deadline is no bound to count on, since it ends with the call that set it.
  if (idleTimeout === undefined && Math.min(attempt.timeout, attempt.policy.settings.deadline) < none) {
    timer.limit(attempt.timeout, attempt.startedAt)
  } else {
    download.watchProgress(() => {
      if (download.reader === "none") timer.limit(idleTimeout ?? unreadMillis)
      else timer.limit(download.paused ? none : (idleTimeout ?? none))
    })
  }
  // A body may outlive its policy, but one that nobody reads must not hold up the program's exit.
  const stopWatching = attempt.policy.events.onClose(() => {
    timer.moveToBackground()
    download.finishIfNearlyArrived()
  })
  const supervised = download.releaseWith(
    Effect.suspend(() => {
      stopWatching()
      const { ending, broke, paused, reader } = download
      // A body that was given up on may have stalled for so long that the server, not the caller's patience, is at fault.
      const waitedForServer = !broke && !paused && reader !== "stream" && idleTimeout === undefined
      if (ending && Exit.isFailure(ending) && waitedForServer && attempt.showsHang()) hold.fail(ending.cause)
      return release
    })
  )
  return Effect.andThen(
    supervised,
    onCallerAbort(() => download.stop(new Error("the request's scope has closed")))
  )
}
