// Asks the store about a key, and then runs the handler, replays its response or refuses the request.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { nowOf } from "../../../src/extend/Adapter.ts"
import type { Problem } from "../Problem.ts"
import * as Problems from "./problems.ts"
import { asReplay } from "./response.ts"
import { type Job, loggedAnswer, problemAnswer, type Result, run } from "./run.ts"
import type { StoreUnavailable, Verdict } from "./Store.ts"
import * as StoredResponse from "./storedResponse.ts"

export const refusals: Record<Exclude<Verdict["_tag"], "Claimed" | "Completed">, Problem> = {
  Mismatch: Problems.keyReused,
  Running: Problems.inProgress,
  Abandoned: Problems.outcomeUnknown,
  Full: Problems.storeFull,
  QuotaExceeded: Problems.quotaExceeded
}

/** In milliseconds. Most handlers end quickly, and a slow one is asked about twice a second. */
const [firstPause, longestPause] = [10, 500]

/** Asks until the key is no longer running elsewhere, or `maxWait` has passed. */
const claimOrWait = Effect.fnUntraced(function* ({
  store,
  claim,
  settings
}: Job): Effect.fn.Return<Verdict, StoreUnavailable> {
  const clock = yield* Clock.Clock
  const until = nowOf(clock) + settings.maxWait
  for (let pause = firstPause; ; pause = Math.min(2 * pause, longestPause)) {
    const verdict = yield* store.claim(claim)
    const left = until - nowOf(clock)
    if (verdict._tag !== "Running" || left <= 0) return verdict
    yield* Effect.sleep(Math.min(pause, left))
  }
})

export interface Resolution extends Result {
  /** Whether the store gave this request the key. */
  readonly claimed?: boolean
}

export const resolve: (job: Job) => Effect.Effect<Resolution> = Effect.fnUntraced(function* (job: Job) {
  const asked = yield* Effect.exit(Effect.interruptible(claimOrWait(job)))
  if (Exit.isFailure(asked)) {
    const answer = yield* loggedAnswer(job, Problems.storeUnavailable, asked.cause)
    // The claim may have reached the store, or may yet, and no handler has started.
    return { answer, lastWrite: job.store.release(job.claim) }
  }
  const verdict = asked.value
  if (verdict._tag === "Claimed") return { ...(yield* run(job)), claimed: true }
  if (verdict._tag !== "Completed") return { answer: yield* problemAnswer(refusals[verdict._tag]) }
  const stored = yield* Effect.exit(StoredResponse.decode(verdict.response, job.secret))
  if (Exit.isFailure(stored)) return { answer: yield* loggedAnswer(job, Problems.storeUnavailable, stored.cause) }
  return { answer: Exit.succeed(asReplay(stored.value)) }
})
