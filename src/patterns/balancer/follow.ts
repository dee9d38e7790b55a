import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { withoutSecrets } from "../../internal/redact.ts"
import type { Router } from "./Router.ts"
import type { Role } from "./TargetList.ts"

/** A stream that fails is run again after this long, doubling until it gives a list. */
const firstWaitMillis = 1_000
const longestWaitMillis = 30_000

/** Keeps one of the lists in step with a stream. The last list stays when the stream ends, and while it fails. */
export const follow = <R>(
  name: string,
  router: Router,
  role: Role,
  lists: Stream.Stream<unknown, unknown, R>
): Effect.Effect<void, never, R | Scope.Scope> => {
  let failures = 0
  const stopWaiting = Effect.sync(() => role === "targets" && Latch.openUnsafe(router.listed))
  const take = (list: unknown): Effect.Effect<unknown> => {
    if (!Array.isArray(list))
      return Effect.die(new TypeError(`Each element must be a whole list, not a ${typeof list}`))
    failures = 0
    router.targets.update(role, list)
    return stopWaiting
  }
  const recover = (cause: Cause.Cause<unknown>): Effect.Effect<void, never, R> => {
    const message = `${name}: the stream of \`${role}\` failed. The last list stays while it is run again.`
    const log = failures === 0 ? Effect.logWarning(message, withoutSecrets(cause)) : Effect.void
    const wait = Math.min(longestWaitMillis, firstWaitMillis * 2 ** failures++)
    return Effect.andThen(log, Effect.delay(run, wait))
  }
  const run: Effect.Effect<void, never, R> = Stream.runForEach(lists, take).pipe(
    Effect.ensuring(stopWaiting),
    Effect.catchCause((cause) => (Cause.hasInterruptsOnly(cause) ? Effect.void : recover(cause)))
  )
  if (role === "targets") Latch.closeUnsafe(router.listed)
  return Effect.asVoid(Effect.forkScoped(run, { startImmediately: true }))
}
