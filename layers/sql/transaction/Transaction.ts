// One attempt of a transaction. It runs on a fiber of its own, because Effect's COMMIT and ROLLBACK cannot be interrupted:
// on the attempt's fiber, a timeout would discard a commit's result, and a dead connection would hold the caller for ever.
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type { SqlClient } from "effect/sql/SqlClient"
import { isSqlError, SqlError, UnknownError } from "effect/sql/SqlError"
import * as Deadline from "../../../src/Deadline.ts"
import { type Adapter, Pattern } from "../../../src/extend/index.ts"
import * as Outcome from "../../../src/Outcome.ts"
import { timeLeft } from "../../internal/timeLeft.ts"

/** How long COMMIT or ROLLBACK may go on once the time is up. The PostgreSQL client gives a cancelled query as long. */
const graceMillis = 5_000

const inDoubtOperation = "commit (in doubt)"

/** Its reason is not `isRetryable`, unlike a `ConnectionError`, so other retries leave it alone too. */
const inDoubt = (cause: unknown): SqlError =>
  new SqlError({
    reason: new UnknownError({
      cause,
      operation: inDoubtOperation,
      message: "COMMIT was not acknowledged, so the transaction may or may not have been committed"
    })
  })

const unanswered = (): Exit.Exit<never> => Exit.die(new Cause.TimeoutError("COMMIT got no answer in time"))

export const isInDoubt = (error: unknown): boolean => isSqlError(error) && error.reason.operation === inDoubtOperation

/** The body caught a statement's error and went on, so PostgreSQL answered COMMIT by rolling back. */
export const wasAborted = (error: unknown): boolean =>
  isSqlError(error) && error.reason._tag === "UnknownError" && error.reason.operation === "commit"

/** Whether the database itself turned a COMMIT down, as for a conflict or a deferred constraint. */
const wasRejected = (error: unknown): boolean => wasAborted(error) || !Outcome.isFailure(Outcome.ofError(error))

export type Phase = "beginning" | "running" | "rollingBack" | "readyToCommit" | "committing" | "committed"

export class Transaction {
  readonly attempt: Adapter.Attempt
  phase: Phase = "beginning"
  /** Whether COMMIT landed, or may have. */
  mayHaveCommitted = false

  constructor(attempt: Adapter.Attempt) {
    this.attempt = attempt
  }

  /** `prepare` runs first, inside the transaction. */
  run<A, E, R>(
    sql: SqlClient,
    prepare: Effect.Effect<unknown, SqlError>,
    body: Effect.Effect<A, E, R>
  ): Effect.Effect<A, E | SqlError, R> {
    const bodyDone = Deferred.makeUnsafe<void, E | SqlError>()
    const mayCommit = Deferred.makeUnsafe<void>()
    const transaction = prepare.pipe(
      Effect.andThen(sql.afterCommit(Effect.sync(() => this.enter("committed")))),
      Effect.andThen(() => {
        this.enter("running")
        return Effect.onError(body, () => Effect.sync(() => this.enter("rollingBack")))
      }),
      Effect.tap(() => {
        this.enter("readyToCommit")
        return Effect.andThen(Deferred.succeed(bodyDone, undefined), Deferred.await(mayCommit))
      }),
      sql.withTransaction
    )
    return Effect.uninterruptibleMask((restore) =>
      Effect.flatMap(Effect.forkDetach(transaction, { startImmediately: true }), (fiber) => {
        fiber.addObserver((exit) => Deferred.doneUnsafe(bodyDone, Exit.asVoid(exit)))
        // The shield is up before COMMIT is sent, so either it is never sent or its answer reaches the caller.
        const commit = Deadline.shield(Effect.suspend(() => this.commit(fiber, mayCommit)))
        return Effect.onInterrupt(restore(Effect.andThen(Deferred.await(bodyDone), commit)), () => this.stop(fiber))
      })
    )
  }

  private enter(phase: Phase): void {
    this.phase = phase
  }

  private commit<A, E>(fiber: Fiber.Fiber<A, E>, mayCommit: Deferred.Deferred<void>): Effect.Effect<A, E | SqlError> {
    this.enter("committing")
    Deferred.doneUnsafe(mayCommit, Exit.void)
    const limit = timeLeft(this.attempt) + graceMillis
    return Effect.flatMap(this.awaitEnd(fiber, limit), (exit = unanswered()): Exit.Exit<A, E | SqlError> => {
      const known = Exit.isSuccess(exit) || this.phase === "committed"
      if (!known && wasRejected(Cause.squash(exit.cause))) {
        this.enter("rollingBack")
        return exit
      }
      this.mayHaveCommitted = true
      return known ? exit : Exit.fail(inDoubt(Cause.squash(exit.cause)))
    })
  }

  private stop(fiber: Fiber.Fiber<unknown, unknown>): Effect.Effect<void> {
    if (this.mayHaveCommitted) return Effect.void
    fiber.interruptUnsafe()
    return Effect.flatMap(this.awaitEnd(fiber, graceMillis), (exit) =>
      exit && Exit.isFailure(exit) && Cause.hasDies(exit.cause)
        ? Effect.failCause(Cause.fromReasons<never>(exit.cause.reasons.filter(Cause.isDieReason)))
        : Effect.void
    )
  }

  /** Gives up on a database that is silent for `limit`, but never on the user's code: the body, or `afterCommit`. */
  private awaitEnd<A, E>(fiber: Fiber.Fiber<A, E>, limit: number): Effect.Effect<Exit.Exit<A, E> | undefined> {
    const exit = fiber.pollUnsafe()
    if (exit) return Effect.succeed(exit)
    const { attempt } = this
    return Effect.callback((resume) => {
      const wait = (millis: number, now = attempt.now()): void => attempt.timers.set(timer, now + millis, now)
      const timer = Pattern.makeTimer(() =>
        this.phase === "running" || this.phase === "committed" ? wait(graceMillis) : resume(Effect.undefined)
      )
      wait(limit)
      fiber.addObserver((exit) => {
        attempt.timers.cancel(timer)
        resume(Effect.succeed(exit))
      })
    })
  }
}
