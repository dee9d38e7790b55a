// Runs the handler under a claim, and decides what becomes of the key.
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as ErrorReporter from "effect/ErrorReporter"
import * as Exit from "effect/Exit"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Deadline from "../../../src/Deadline.ts"
import { DeadlineExceeded, isResilienceError } from "../../../src/Errors.ts"
import { carriedError, firstError, redactCause } from "../../../src/extend/Adapter.ts"
import * as Outcome from "../../../src/Outcome.ts"
import * as Problem from "../Problem.ts"
import type { FailureLog } from "../server/FailureLog.ts"
import { internal } from "../server/problems.ts"
import { KeyedRun, startRun } from "./allowRetry.ts"
import { buffer } from "./buffer.ts"
import type { Complete } from "./completion.ts"
import type { Settings } from "./options.ts"
import * as Problems from "./problems.ts"
import * as Responses from "./response.ts"
import type { Claim, Store, StoreUnavailable } from "./Store.ts"
import * as StoredResponse from "./storedResponse.ts"

/** A keyed request, with all that is needed to answer it. */
export interface Job {
  readonly store: Store
  readonly complete: Complete
  readonly settings: Settings
  readonly log: FailureLog
  readonly claim: Claim
  /** Encrypts the stored response. */
  readonly secret: string
  /** Closes when the response has been sent, or the caller has left. */
  readonly requestScope: Scope.Scope
  readonly handler: Effect.Effect<HttpServerResponse, unknown>
  /** The response that the server would send for a failure of the handler. */
  readonly render: (cause: Cause.Cause<unknown>) => Effect.Effect<HttpServerResponse>
}

export type Answer = Exit.Exit<HttpServerResponse, unknown>

export interface Result {
  readonly answer: Answer
  /** The write that the store still needs, to keep the response or to free the key. It is safe to repeat. */
  readonly lastWrite?: Effect.Effect<unknown, StoreUnavailable>
  /** Whether every repeat of the request gets this answer too. */
  readonly final?: boolean
}

export const problemAnswer = (problem: Problem.Problem): Effect.Effect<Answer> =>
  Effect.map(Problem.respond(problem), Exit.succeed)

/** Answers with a problem, and logs the cause that the problem hides from the caller. */
export const loggedAnswer = (job: Job, problem: Problem.Problem, cause: Cause.Cause<unknown>): Effect.Effect<Answer> =>
  Effect.andThen(job.log.add(problem, redactCause(cause)), problemAnswer(problem))

const failed = (answer: Answer): boolean => Exit.isFailure(answer) || answer.value.status >= 400

/** The handler, in a scope of its own: that of the request closes when the caller leaves. */
const runHandler = ({
  handler,
  settings,
  requestScope
}: Job): Effect.Effect<{ answer: Answer; retryIsSafe: boolean }> => {
  const keyedRun = startRun(handler)
  return handler.pipe(
    Effect.flatMap((response) => buffer(response, settings, requestScope)),
    Effect.scoped,
    Effect.provideService(KeyedRun, keyedRun),
    Effect.exit,
    Effect.map((answer) => ({ answer, retryIsSafe: keyedRun.retryIsSafe && failed(answer) }))
  )
}

/** Renews the lease, outside any transaction, while the work runs. Two renewals in a row can fail before it ends. */
const withLease = <A, E>({ store, claim }: Job, work: Effect.Effect<A, E>): Effect.Effect<Exit.Exit<A, unknown>> =>
  Effect.ignore(store.renew(claim)).pipe(
    Effect.schedule(Schedule.spaced(claim.lease / 3)),
    Effect.forkScoped,
    Effect.andThen(work),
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
        : Effect.andThen(job.log.add({ ...internal, status }, redactCause(cause)), ErrorReporter.report(cause))
    ),
    Effect.flatMap((response) => buffer(response, job.settings, job.requestScope))
  )

/** With no transaction, whatever the handler did stays done, so a failure is stored like a success. */
const runWithoutTransaction = Effect.fnUntraced(function* (job: Job): Effect.fn.Return<Result> {
  const ran = yield* withLease(job, Deadline.within(runHandler(job), job.settings.timeout))
  if (Exit.isSuccess(ran) && ran.value.retryIsSafe)
    return { answer: ran.value.answer, lastWrite: job.store.release(job.claim) }
  const answer = Exit.isSuccess(ran) ? ran.value.answer : yield* loggedAnswer(job, Problems.outcomeUnknown, ran.cause)
  const response = Responses.asFinal(Exit.isSuccess(answer) ? answer.value : yield* renderFailure(job, answer.cause))
  return { answer: Exit.succeed(response), lastWrite: job.complete(job.claim, job.secret, response), final: true }
})

class RollBack extends Data.TaggedClass("RollBack")<{ readonly answer: Answer }> {}

/** The key's stored response, if it has one and the store can say so. */
const findStored = ({ store, claim, secret }: Job): Effect.Effect<Option.Option<HttpServerResponse>> =>
  store.claim({ ...claim, takeOver: false }).pipe(
    Effect.flatMap((verdict) =>
      verdict._tag === "Completed" ? Effect.asSome(StoredResponse.decode(verdict.response, secret)) : Effect.succeedNone
    ),
    Effect.orElseSucceed(Option.none)
  )

/** The work commits with the response or not at all, so every other ending frees the key. */
const runInTransaction = Effect.fnUntraced(function* (
  job: Job,
  transaction: NonNullable<Store["transaction"]>
): Effect.fn.Return<Result> {
  const { store, claim, settings } = job
  let reachedCommit = false
  const work = Effect.gen(function* () {
    const { answer, retryIsSafe } = yield* Deadline.within(runHandler(job), settings.timeout)
    // A 5xx, 408 or 429 may be an error that inner middleware has turned into a response, with the work half done.
    if (Exit.isFailure(answer) || Outcome.isFailure(Outcome.ofStatus(answer.value.status)) || retryIsSafe)
      return yield* Effect.fail(new RollBack({ answer }))
    const response = Responses.asFinal(answer.value)
    const held = yield* job.complete(claim, job.secret, response).pipe(
      // PostgreSQL takes no more statements after one that failed, even if the handler caught it and answered 4xx.
      Effect.mapError((error) => (failed(answer) ? new RollBack({ answer }) : error))
    )
    if (!held) return yield* Effect.fail(new RollBack({ answer: yield* problemAnswer(Problems.inProgress) }))
    reachedCommit = true
    return response
  })
  // The wait for a connection is not taken out of the handler's time.
  const ran = yield* withLease(job, Deadline.within(transaction(work), settings.storeTimeout + settings.timeout))
  if (Exit.isSuccess(ran)) return { answer: ran, final: true }

  const lastWrite = store.release(claim)
  const error = firstError(ran)
  if (error instanceof RollBack) return { answer: error.answer, lastWrite }
  // The commit may have succeeded although its reply was lost, or came too late.
  const stored = reachedCommit ? yield* findStored(job) : Option.none()
  if (Option.isSome(stored)) return { answer: Exit.succeed(stored.value), final: true }
  const problem = error instanceof DeadlineExceeded ? Problems.timedOut : Problems.storeUnavailable
  return { answer: yield* loggedAnswer(job, problem, ran.cause), lastWrite }
})

/** Call it uninterruptibly: only the handler can then be interrupted, and there is a result all the same. */
export const run = (job: Job): Effect.Effect<Result> =>
  job.store.transaction === undefined ? runWithoutTransaction(job) : runInTransaction(job, job.store.transaction)
