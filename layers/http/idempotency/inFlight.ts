// The keyed requests that this process is working on. Each has one fiber, which no caller owns. Callers only wait for
// its answer, so one who leaves stops nothing, and duplicates in this process share it without asking the store.
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Deadline from "../../../src/Deadline.ts"
import { redactCause } from "../../../src/extend/Adapter.ts"
import * as Problem from "../Problem.ts"
import { noteDetachedHandler } from "../server/detachedHandlers.ts"
import * as Shutdown from "../server/Shutdown.ts"
import * as Problems from "./problems.ts"
import { checkQuota } from "./quota.ts"
import { refusals, resolve } from "./resolve.ts"
import * as Responses from "./response.ts"
import type { Answer, Job, Result } from "./run.ts"

/** With this many writes being retried, the store counts as down, and new keys are refused until one gets through. */
const maxRetriedWrites = 16
const writeRetries = Schedule.spaced("1 second").pipe(Schedule.upTo({ duration: "5 minutes" }))

type Write = NonNullable<Result["lastWrite"]>

/** A shutdown waits for a write that stores a response. One that only frees a key gets one last try. */
const retryWrite = (write: Write, storesResponse: boolean): Write => {
  const retried = Effect.retry(write, writeRetries)
  return storesResponse ? retried : Effect.raceFirst(retried, Effect.andThen(Shutdown.draining, write))
}

interface InFlight {
  readonly answer: Deferred.Deferred<HttpServerResponse, unknown>
  /** As in `Result`. Known once there is an answer. */
  final: boolean
}

/** Answers a duplicate of a request that is in flight. */
const join = (first: InFlight, maxWait: number): Effect.Effect<HttpServerResponse, unknown> => {
  // It failed and has yet to free the key. A retry must run the handler again, which it cannot do until then.
  if (!first.final && Deferred.isDoneUnsafe(first.answer)) return Problem.respond(Problems.storeUnavailable)
  return Deferred.await(first.answer).pipe(
    // A body that is still a stream is in a temporary file, which is closed when the first caller has it.
    Effect.flatMap((response) =>
      response.body._tag === "Stream" ? Responses.summaryOf(response) : Effect.succeed(response)
    ),
    Effect.map((response) => (first.final ? Responses.asReplay(response) : response)),
    Effect.timeoutOrElse({ duration: maxWait, orElse: () => Problem.respond(Problems.inProgress) })
  )
}

/** Answers a keyed request, which is given as it arrived. */
export type StartOrJoin = (job: Job, request: HttpServerRequest) => Effect.Effect<HttpServerResponse, unknown>

export const makeInFlight: Effect.Effect<StartOrJoin, never, Scope.Scope> = Effect.gen(function* () {
  const fibers = yield* FiberSet.make<void, never>()
  const inFlight = new Map<string, InFlight>()
  const countByCaller = new Map<string, number>()
  let retriedWrites = 0

  const count = (caller: string, change: number): void => {
    const own = (countByCaller.get(caller) ?? 0) + change
    if (own === 0) countByCaller.delete(caller)
    else countByCaller.set(caller, own)
  }

  const keepWriting = (write: Write, storesResponse: boolean): Effect.Effect<void> =>
    Effect.acquireUseRelease(
      Effect.sync(() => retriedWrites++),
      () => Effect.interruptible(retryWrite(write, storesResponse)),
      () => Effect.sync(() => retriedWrites--)
    ).pipe(
      Effect.asVoid,
      Effect.catch((error) =>
        Effect.logError(
          "Idempotency: a key could not be completed or freed, and its lease will end",
          redactCause(Cause.fail(error))
        )
      )
    )

  const work = Effect.fnUntraced(function* (job: Job, own: InFlight) {
    const { answer, lastWrite, claimed, final = false } = yield* resolve(job)
    own.final = final
    // The caller waits for one try at the write, so that its prompt retry finds the store up to date.
    if (lastWrite === undefined || (claimed && (yield* Effect.isSuccess(lastWrite)))) return answer
    // The store is down. The caller still gets the real answer, and so do duplicates here until the store is back.
    yield* Deferred.done(own.answer, answer)
    yield* keepWriting(lastWrite, final)
    return answer
  })

  return (job, request) =>
    Effect.withFiber((fiber) => {
      const { key, fingerprint, caller } = job.claim
      const id = key + fingerprint
      const first = inFlight.get(id)
      if (first !== undefined) return join(first, job.settings.maxWait)
      if (retriedWrites >= maxRetriedWrites) return Problem.respond(Problems.storeUnavailable)
      const noRoom = checkQuota(job.settings.maxConcurrent, inFlight.size, countByCaller.get(caller) ?? 0)
      if (noRoom !== undefined) return Problem.respond(refusals[noRoom])

      const own: InFlight = { answer: Deferred.makeUnsafe(), final: false }
      inFlight.set(id, own)
      count(caller, 1)
      noteDetachedHandler(request, own.answer)
      const tracked = Effect.onExit(Shutdown.waitFor(work(job, own)), (exit) => {
        inFlight.delete(id)
        count(caller, -1)
        const answer: Answer = Exit.isSuccess(exit) ? exit.value : Exit.failCause(exit.cause)
        return Deferred.done(own.answer, answer)
      })
      // A caller's short deadline would fail the run, and its retry would be given that failure and not the response.
      const detached = Effect.uninterruptible(Deadline.detached(Effect.asVoid(tracked)))
      FiberSet.addUnsafe(fibers, Effect.runForkWith(fiber.context)(detached))
      return Deferred.await(own.answer)
    })
})
