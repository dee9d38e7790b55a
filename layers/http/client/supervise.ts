// What a policy does for a body once the call has returned its headers.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { Call } from "../../../src/engine/Call.ts"
import type { Engine } from "../../../src/engine/Engine.ts"
import { reportLateFailure } from "../../../src/engine/lateFailures.ts"
import { Overtime } from "../../../src/internal/stream/Overtime.ts"
import type { Download } from "./Download.ts"
import { onCallerAbort } from "./requestScope.ts"

/** How long a body that nobody reads keeps its permit, when no other limit would end it. */
const unreadMillis = 60_000

/** Whether a body that was given up on had stalled for so long that the server, not the caller's patience, is at fault. */
const showsHang = (download: Download, call: Call): boolean => {
  if (download.paused || download.reader === "stream") return false
  call.elapsed = nowOf(call.clock) - call.startedAt
  return call.admission?.showsHang(call) === true
}

/** Holds the download to the call's time limits, tells the breaker if it fails, and closes `scope` when it ends. */
export const supervise = (
  download: Download,
  engine: Engine,
  call: Call,
  scope: Scope.Closeable,
  idleTimeout: number | undefined
): Effect.Effect<void> => {
  const release = Effect.suspend(() => {
    if (download.broke) call.failedLater(download.broke)
    return Scope.close(scope, Exit.void)
  })
  if (download.ending !== undefined) return release

  const overtime = new Overtime(engine, call, (error) => {
    // With a full buffer, it was the caller who was slow.
    if (error._tag === "TimedOut" && !download.paused) call.failedLater(Cause.fail(error))
    // The breaker hears of a deadline only if it shows a hang, but a caller who awaits the whole body has timed out.
    if (error._tag === "DeadlineExceeded" && download.reader === "whole") reportLateFailure(call, Cause.fail(error))
    download.stop(error)
  })
  // An inherited deadline is no bound to count on, since a server may lift it.
  const unbounded = Math.min(call.timeout, engine.settings.deadline) === Number.POSITIVE_INFINITY
  if (idleTimeout === undefined && !unbounded) overtime.limit(call.timeout, call.startedAt)
  else {
    download.onProgress = () => {
      if (download.reader === "none") overtime.limit(idleTimeout ?? unreadMillis)
      else overtime.limit(download.paused ? Number.POSITIVE_INFINITY : (idleTimeout ?? Number.POSITIVE_INFINITY))
    }
    download.onProgress()
  }
  // A body may outlive its policy, but one that nobody reads must not hold up the program's exit.
  const stopWatching = engine.events.onClose(() => {
    overtime.moveToBackground()
    download.finishIfNearlyArrived()
  })
  const supervised = download.releaseWith(
    Effect.suspend(() => {
      stopWatching()
      overtime.cancel()
      const { ending } = download
      const givenUp = ending && Exit.isFailure(ending) && !download.broke && idleTimeout === undefined
      if (givenUp && showsHang(download, call)) call.failedLater(ending.cause)
      return release
    })
  )
  return Effect.andThen(
    supervised,
    onCallerAbort(() => download.stop(new Error("the request's scope has closed")))
  )
}
