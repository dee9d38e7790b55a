// Runs the handler under a claim, and decides what becomes of the key.
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as ErrorReporter from "effect/ErrorReporter"
import * as Exit from "effect/Exit"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Schedule from "effect/Schedule"
import * as Deadline from "../../../src/Deadline.ts"
import { DeadlineExceeded, isResilienceError } from "../../../src/Errors.ts"
import { carriedError, firstError } from "../../../src/internal/errors.ts"
import * as Outcome from "../../../src/Outcome.ts"
import * as Problem from "../Problem.ts"
import { KeyedRun } from "./allowRetry.ts"
import type { Settings } from "./options.ts"
import * as Problems from "./problems.ts"
import * as Responses from "./response.ts"
import type { Claim, Store, StoreUnavailable } from "./Store.ts"

export interface Job {
  readonly store: Store
  readonly settings: Settings
  readonly claim: Claim
  readonly handler: Effect.Effect<HttpServerResponse, unknown>
  /** The response that the server would send for a failure of the handler. */
  readonly render: (cause: Cause.Cause<unknown>) => Effect.Effect<HttpServerResponse>
}

export type Answer = Exit.Exit<HttpServerResponse, unknown>

export interface Ending {
  readonly answer: Answer
  /** What the store has yet to be told. It is safe to repeat. */
  readonly settle?: Effect.Effect<unknown, StoreUnavailable>
  /** Whether the answer is the key's for good, so that a duplicate's copy of it is a replay. */
  readonly final?: boolean
  /** Whether the caller waits for one try at that. */
  readonly settleFirst?: boolean
}

export const problemAnswer = (problem: Problem.Problem): Effect.Effect<Answer> =>
  Effect.map(Problem.respond(problem), Exit.succeed)

const failed = (answer: Answer): boolean => Exit.isFailure(answer) || answer.value.status >= 400

/** The handler, in a scope of its own: that of the request closes when the caller leaves. */
const attempt = ({ handler, settings }: Job): Effect.Effect<{ answer: Answer; retryIsSafe: boolean }> => {
  const keyedRun = { retryIsSafe: false }
  return handler.pipe(
    Effect.flatMap((response) => Responses.buffer(response, settings.maxResponseSize)),
    Effect.scoped,
    Effect.provideService(KeyedRun, keyedRun),
    Effect.exit,
    Effect.map((answer) => ({ answer, retryIsSafe: keyedRun.retryIsSafe && failed(answer) }))
  )
}

/** Keeps the lease, outside any transaction, while the work runs. A lease that lapses is caught by the fence. */
const leased = <A, E>(
  { store, claim, settings }: Job,
  work: Effect.Effect<A, E>
): Effect.Effect<Exit.Exit<A, unknown>> =>
  Effect.ignore(store.renew(claim)).pipe(
    Effect.schedule(Schedule.spaced(claim.lease / 3)),
    Effect.forkScoped,
    Effect.andThen(Deadline.within(work, settings.timeout)),
    Effect.scoped,
    Effect.interruptible,
    Effect.exit
  )

const renderFailure = (job: Job, cause: Cause.Cause<unknown>): Effect.Effect<HttpServerResponse> =>
  (Cause.hasInterruptsOnly(cause) ? Problem.respond(Problems.outcomeUnknown) : job.render(cause)).pipe(
    // The failure ends here as a response, so the server will not see it to report it.
    Effect.tap(({ status }) =>
      status < 500 || isResilienceError(carriedError(firstError(Exit.failCause(cause))))
        ? Effect.void
        : Effect.andThen(Effect.logError("Idempotency: a handler failed", cause), ErrorReporter.report(cause))
    ),
    Effect.flatMap((response) => Responses.buffer(response, job.settings.maxResponseSize))
  )

/** With no transaction, whatever the handler did stays done, so a failure is stored like a success. */
const runPlain = Effect.fnUntraced(function* (job: Job): Effect.fn.Return<Ending> {
  const { store, claim, settings } = job
  const ran = yield* leased(job, attempt(job))
  if (Exit.isSuccess(ran) && ran.value.retryIsSafe) return { answer: ran.value.answer, settle: store.release(claim) }
  if (Exit.isFailure(ran)) yield* Effect.logError("Idempotency: a handler was cut short", ran.cause)
  const answer = Exit.isSuccess(ran) ? ran.value.answer : yield* problemAnswer(Problems.outcomeUnknown)
  const response = Responses.asFinal(Exit.isSuccess(answer) ? answer.value : yield* renderFailure(job, answer.cause))
  const text = yield* Responses.encode(response, settings.maxResponseSize)
  return { answer: Exit.succeed(response), settle: store.complete(claim, text), final: true }
})

class RollBack extends Data.TaggedClass("RollBack")<{ readonly answer: Answer }> {}

/** The work commits with the response or not at all, so every other ending frees the key. */
const runAtomically = Effect.fnUntraced(function* (
  job: Job,
  transaction: NonNullable<Store["transaction"]>
): Effect.fn.Return<Ending> {
  const { store, claim, settings } = job
  const work = Effect.gen(function* () {
    const { answer, retryIsSafe } = yield* attempt(job)
    // A 5xx, 408 or 429 may be an error that inner middleware has turned into a response, with the work half done.
    if (Exit.isFailure(answer) || Outcome.isFailure(Outcome.ofStatus(answer.value.status)) || retryIsSafe)
      return yield* Effect.fail(new RollBack({ answer }))
    const response = Responses.asFinal(answer.value)
    const held = yield* store.complete(claim, yield* Responses.encode(response, settings.maxResponseSize)).pipe(
      // PostgreSQL takes no more statements after one that failed, even if the handler caught it and answered 4xx.
      Effect.mapError((error) => (failed(answer) ? new RollBack({ answer }) : error))
    )
    return held ? response : yield* Effect.fail(new RollBack({ answer: yield* problemAnswer(Problems.inProgress) }))
  })
  const ran = yield* leased(job, transaction(work))
  if (Exit.isSuccess(ran)) return { answer: ran, final: true }
  // If only the reply to the commit was lost, the key has its response, and this changes nothing.
  const settle = store.release(claim)
  const error = firstError(ran)
  if (error instanceof RollBack) return { answer: error.answer, settle }
  yield* Effect.logWarning("Idempotency: a transaction did not commit", ran.cause)
  const problem = error instanceof DeadlineExceeded ? Problems.timedOut : Problems.storeUnavailable
  return { answer: yield* problemAnswer(problem), settle }
})

/** Call it uninterruptibly: only the handler can then be interrupted, and its key is settled all the same. */
export const run = (job: Job): Effect.Effect<Ending> =>
  job.store.transaction === undefined ? runPlain(job) : runAtomically(job, job.store.transaction)
