// Each keyed request is worked on by one fiber, its flight, which no caller owns. Callers only wait for its answer, so
// one who leaves stops nothing, and duplicates in this process share it without asking the store.
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { nowOf } from "../../../schedules/internal/time.ts"
import * as Deadline from "../../../src/Deadline.ts"
import * as Problem from "../Problem.ts"
import { noteDetachedHandler } from "../server/detachedHandlers.ts"
import * as Shutdown from "../server/Shutdown.ts"
import * as Problems from "./problems.ts"
import * as Responses from "./response.ts"
import { type Answer, type Ending, type Job, problemAnswer, run } from "./run.ts"
import type { StoreUnavailable, Verdict } from "./Store.ts"

const refusals = {
  Mismatch: Problems.keyReused,
  Running: Problems.inProgress,
  Abandoned: Problems.outcomeUnknown,
  Full: Problems.storeFull
}

/** With this many flights unable to reach the store, new ones are refused at once. Their retries are the probes. */
const maxUnsettled = 16
const settling = Schedule.spaced("1 second").pipe(Schedule.upTo({ duration: "5 minutes" }))

type Settle = NonNullable<Ending["settle"]>

/** A response is worth a shutdown's whole grace period. A key that has none to lose gets one last try. */
const retrySettling = (settle: Settle, storesResponse: boolean): Settle => {
  const retried = Effect.retry(settle, settling)
  return storesResponse ? retried : Effect.raceFirst(retried, Effect.andThen(Shutdown.draining, settle))
}

/** Asks until the key is no longer running elsewhere, or `maxWait` has passed. */
const claim = Effect.fnUntraced(function* ({
  store,
  claim,
  settings
}: Job): Effect.fn.Return<Verdict, StoreUnavailable> {
  const clock = yield* Clock.Clock
  const until = nowOf(clock) + settings.maxWait
  for (let pause = 10; ; pause = Math.min(2 * pause, 500)) {
    const verdict = yield* store.claim(claim)
    const left = until - nowOf(clock)
    if (verdict._tag !== "Running" || left <= 0) return verdict
    yield* Effect.sleep(Math.min(pause, left))
  }
})

const resolve = Effect.fnUntraced(function* (job: Job): Effect.fn.Return<Ending> {
  const asked = yield* Effect.exit(Effect.interruptible(claim(job)))
  if (Exit.isFailure(asked)) {
    yield* Effect.logWarning("Idempotency: the store gave no answer", asked.cause)
    // The claim may have landed, or may yet, and no handler has started.
    return { answer: yield* problemAnswer(Problems.storeUnavailable), settle: job.store.release(job.claim) }
  }
  const verdict = asked.value
  if (verdict._tag === "Claimed") return { ...(yield* run(job)), settleFirst: true }
  if (verdict._tag !== "Completed") return { answer: yield* problemAnswer(refusals[verdict._tag]) }
  const replay = Responses.decode(verdict.response).pipe(
    Effect.map(Responses.asReplay),
    Effect.tapCause((cause) => Effect.logError("Idempotency: a stored response cannot be read", cause)),
    Effect.catch(() => Problem.respond(Problems.storeUnavailable))
  )
  return { answer: yield* Effect.exit(replay) }
})

interface Flight {
  readonly answer: Deferred.Deferred<HttpServerResponse, unknown>
  /** As in `Ending`. Known once there is an answer. */
  final: boolean
}

/** Answers a keyed request, which is given as it arrived. */
export type Flights = (job: Job, request: HttpServerRequest) => Effect.Effect<HttpServerResponse, unknown>

export const makeFlights: Effect.Effect<Flights, never, Scope.Scope> = Effect.gen(function* () {
  const fibers = yield* FiberSet.make<void, never>()
  const flights = new Map<string, Flight>()
  let unsettled = 0

  const keepSettling = (settle: Settle, storesResponse: boolean): Effect.Effect<void> =>
    Effect.acquireUseRelease(
      Effect.sync(() => unsettled++),
      () => Effect.interruptible(retrySettling(settle, storesResponse)),
      () => Effect.sync(() => unsettled--)
    ).pipe(
      Effect.ignore({ log: "Error", message: "Idempotency: a key could not be settled, and its lease will lapse" })
    )

  const fly = Effect.fnUntraced(function* (job: Job, own: Flight, publish: (answer: Answer) => void) {
    const { answer, settle, settleFirst, final = false } = yield* resolve(job)
    own.final = final
    // A caller is answered after the store has been told, so that a prompt retry finds it there. If the store is away,
    // the caller still gets the real answer, and this flight gives a final one to duplicates until the store is back.
    if (settle === undefined || (settleFirst && (yield* Effect.isSuccess(settle)))) return answer
    publish(answer)
    yield* keepSettling(settle, final)
    return answer
  })

  return (job, request) =>
    Effect.withFiber((fiber) => {
      const id = job.claim.key + job.claim.fingerprint
      const first = flights.get(id)
      if (first !== undefined) {
        // It has answered, and has yet to free the key: that answer was its own callers', and a retry must run anew.
        if (!first.final && Deferred.isDoneUnsafe(first.answer)) return Problem.respond(Problems.storeUnavailable)
        const shared = Effect.map(Deferred.await(first.answer), (it) => (first.final ? Responses.asReplay(it) : it))
        return Effect.timeoutOrElse(shared, {
          duration: job.settings.maxWait,
          orElse: () => Problem.respond(Problems.inProgress)
        })
      }
      if (unsettled >= maxUnsettled) return Problem.respond(Problems.storeUnavailable)
      if (flights.size >= job.settings.maxConcurrent) return Problem.respond(Problems.storeFull)

      const answer = Deferred.makeUnsafe<HttpServerResponse, unknown>()
      const publish = (exit: Answer): void => void Deferred.doneUnsafe(answer, exit)
      const own: Flight = { answer, final: false }
      flights.set(id, own)
      noteDetachedHandler(request, answer)
      const flight = Effect.onExit(Shutdown.waitFor(fly(job, own, publish)), (exit) =>
        Effect.sync(() => {
          flights.delete(id)
          publish(Exit.isSuccess(exit) ? exit.value : Exit.failCause(exit.cause))
        })
      )
      // A caller's short deadline would fail the run, and store that failure for the retry that could have collected it.
      const detached = Effect.uninterruptible(Deadline.detached(Effect.asVoid(flight)))
      FiberSet.addUnsafe(fibers, Effect.runForkWith(fiber.context)(detached))
      return Deferred.await(answer)
    })
})
