import * as Effect from "effect/Effect"
import * as HttpMiddleware from "effect/http/HttpMiddleware"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"

const period = "10 seconds"

/** Keeps a flood of refusals out of the access log, where a line costs more than the refusal did. */
export interface RefusalLog {
  /** The first of each code in a period keeps its line. If more follow, the period ends with one line of counts. */
  readonly add: (code: string) => Effect.Effect<void>
}

// It runs on a request's fiber, though the type of a pre-response handler does not say so.
const leaveOutOfAccessLog = HttpMiddleware.withLoggerDisabled(Effect.void) as Effect.Effect<void>

export const makeRefusalLog: Effect.Effect<RefusalLog, never, Scope.Scope> = Effect.gen(function* () {
  const counts = new Map<string, number>()
  const refusing = yield* Latch.make()

  const summarise = Effect.suspend(() => {
    const refused = [...counts]
    counts.clear()
    refusing.closeUnsafe()
    if (refused.every(([, count]) => count === 1)) return Effect.void
    const total = refused.reduce((sum, [, count]) => sum + count, 0)
    return Effect.annotateLogs(Effect.logWarning(`Refused ${total} requests`), Object.fromEntries(refused))
  })

  yield* Effect.addFinalizer(() => summarise)
  yield* Effect.forkScoped(Effect.forever(Effect.andThen(refusing.await, Effect.delay(summarise, period))))

  return {
    add: (code) => {
      const count = (counts.get(code) ?? 0) + 1
      counts.set(code, count)
      refusing.openUnsafe()
      return count === 1 ? Effect.void : leaveOutOfAccessLog
    }
  }
})
