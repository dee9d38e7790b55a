/** Background jobs on a fixed number of workers, behind a bounded queue: the counterpart of a thread-pool bulkhead. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Deadline from "./Deadline.ts"
import type { BulkheadFull, InvalidPolicy } from "./Errors.ts"
import { isTransactionKey } from "./internal/caller.ts"
import { checkOptions } from "./internal/options/check.ts"
import { duration, field, whole } from "./internal/options/fields.ts"
import { registry, registryLayer } from "./internal/Registry.ts"
import { withoutSecrets } from "./internal/redact.ts"
import { type OptionsOr, uniqueKey } from "./internal/service.ts"
import type { Status } from "./internal/workQueue/Job.ts"
import { type Snapshot, Workers } from "./internal/workQueue/Workers.ts"

export type { Snapshot, Status }

export interface Options {
  /** Names it in errors, logs and metrics. */
  readonly name: string
  /** How many jobs run at once. */
  readonly workers: number
  /** How many jobs may wait. Default: 100. */
  readonly maxQueue?: number | undefined
  /** How long a drain waits before it cancels what is left. Default: 30 s. */
  readonly drainTimeout?: Duration.Input | undefined
  /** How many finished jobs can still be polled. The oldest is forgotten first. Default: 1,000. */
  readonly maxResults?: number | undefined
  /** How long a finished job can still be polled. Default: 1 hour. */
  readonly keepResultsFor?: Duration.Input | undefined
}

export interface Job<A, E> {
  /** A random UUID. */
  readonly id: string
  /** The job's result. Ceasing to wait does not stop the job. If the job is cancelled, this is interrupted. */
  readonly await: Effect.Effect<A, E>
}

/** Runs jobs that give an `A` or fail with an `E`. */
export interface WorkQueue<A, E> {
  readonly name: string
  /**
   * Accepts the job or refuses it, at once. The job keeps the caller's services, span and log annotations, but has a
   * `Scope` of its own and no deadline, and goes on when the caller has left.
   */
  readonly submit: <R>(work: Effect.Effect<A, E, R>) => Effect.Effect<Job<A, E>, BulkheadFull, Exclude<R, Scope.Scope>>
  /** None for an id that is unknown, or whose result is no longer kept. */
  readonly status: (id: string) => Effect.Effect<Option.Option<Status<A, E>>>
  /** Takes a job out of the queue, or interrupts it and waits for its finalizers. Does nothing to any other id. */
  readonly cancel: (id: string) => Effect.Effect<void>
  /** Refuses new jobs from now on, and waits up to `drainTimeout` for the rest. Closing the queue does this. */
  readonly drain: Effect.Effect<void>
  readonly snapshot: Effect.Effect<Snapshot>
}

const schema = Schema.Struct({
  name: field("a string that is not empty", false, (name) =>
    typeof name === "string" && name.trim() !== "" ? name : undefined
  ),
  workers: whole(1),
  maxQueue: Schema.optional(whole(0)),
  drainTimeout: Schema.optional(duration("of 0 or more", "or Infinity")),
  maxResults: Schema.optional(whole(0)),
  keepResultsFor: Schema.optional(duration("of 0 or more", "or Infinity"))
})

/** A job outlives any `effect/sql` transaction that it is submitted in. Each client has keys of its own for those. */
const withoutTransactions = <R>(context: Context.Context<R>): Context.Context<R> =>
  Context.makeUnsafe(new Map([...context.mapUnsafe].filter(([key]) => !isTransactionKey(key))))

/** Nobody may be waiting for a job, so its failure is logged. */
const asJob = <A, E, R>(work: Effect.Effect<A, E, R>, queue: string, id: string) =>
  Effect.yieldNow.pipe(
    Effect.andThen(Effect.scoped(work)),
    Effect.tapCause((cause) =>
      Cause.hasInterruptsOnly(cause) ? Effect.void : Effect.logError(`${queue}: a job failed`, withoutSecrets(cause))
    ),
    Effect.annotateLogs("jobId", id),
    Deadline.detached
  )

/**
 * A queue as a scoped value. Closing the scope drains it.
 *
 * ```ts
 * const reports = yield* WorkQueue.make<Report, ReportError>({ name: "reports", workers: 5, maxQueue: 20 })
 * const { id } = yield* reports.submit(buildReport)
 * ```
 */
export const make = <A = unknown, E = unknown>(
  options: Options
): Effect.Effect<WorkQueue<A, E>, InvalidPolicy, Scope.Scope> =>
  Effect.gen(function* () {
    const given = yield* Effect.fromResult(checkOptions(String(options.name), schema, options))
    const { name, maxQueue = 100, drainTimeout = 30_000, maxResults = 1_000, keepResultsFor = 3_600_000 } = given
    const workers = new Workers<A, E>(
      { name, workers: given.workers, maxQueue, drainTimeout, maxResults, keepResultsFor },
      yield* Clock.Clock
    )
    yield* (yield* registry).join(workers)
    yield* Effect.addFinalizer(() => workers.drain)

    const submit = <R>(work: Effect.Effect<A, E, R>) =>
      Effect.contextWith((context: Context.Context<Exclude<R, Scope.Scope>>) =>
        Effect.map(
          workers.submit((id) => Effect.runForkWith(withoutTransactions(context))(asJob(work, name, id))),
          ({ id, result }): Job<A, E> => ({ id, await: Deferred.await(result) })
        )
      )
    return {
      name,
      submit,
      status: (id) => Effect.sync(() => Option.fromUndefinedOr(workers.find(id)?.status)),
      cancel: (id) =>
        Effect.suspend(() => {
          const job = workers.find(id)
          return job ? workers.cancel(job) : Effect.void
        }),
      drain: workers.drain,
      snapshot: Effect.sync(() => workers.read())
    }
  })

export interface ServiceClass<Self, Name extends string, A, E, LayerError, R>
  extends Context.ServiceClass<Self, `${Name}#${number}`, WorkQueue<A, E>> {
  /** Holds the queue, and drains it when it closes. Provide it once, at the root. */
  readonly layer: Layer.Layer<Self, InvalidPolicy | LayerError, Exclude<R, Scope.Scope>>
}

/**
 * `make`, as a service with a Layer. The options may be an Effect, whose needs become the Layer's.
 *
 * ```ts
 * class Reports extends WorkQueue.Service<Reports, Report, ReportError>()("reports", { workers: 5, maxQueue: 20 }) {}
 *
 * Reports.use((queue) => queue.submit(buildReport))
 * ```
 */
export const Service =
  <Self, A = unknown, E = unknown>() =>
  <const Name extends string, LayerError = never, R = never>(
    name: Name,
    options: OptionsOr<Omit<Options, "name">, LayerError, R>
  ): ServiceClass<Self, Name, A, E, LayerError, R> => {
    const key = Context.Service<Self, WorkQueue<A, E>>()(uniqueKey(name))
    const given = Effect.isEffect(options) ? options : Effect.succeed(options)
    const made = Effect.flatMap(given, (options) => make<A, E>({ ...options, name }))
    return Object.assign(key, { layer: Layer.provideMerge(Layer.effect(key, made), registryLayer) })
  }
