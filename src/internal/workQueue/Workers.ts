import type * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { nowOf } from "../../../schedules/internal/time.ts"
import { BulkheadFull } from "../../Errors.ts"
import { makeError, RefusalCache } from "../../extend/Refusal.ts"
import { LinkedList } from "../collections/LinkedList.ts"
import type { Refused } from "../events.ts"
import { Hub } from "../Hub.ts"
import type { Member } from "../Registry.ts"
import { Job } from "./Job.ts"

/** Times are in milliseconds. */
export interface Settings {
  readonly name: string
  readonly workers: number
  readonly maxQueue: number
  readonly drainTimeout: number
  readonly maxResults: number
  readonly keepResultsFor: number
}

export interface Snapshot {
  readonly workers: number
  readonly running: number
  readonly queued: number
  /** Of the queue. */
  readonly capacity: number
  readonly succeeded: number
  readonly failed: number
  readonly cancelled: number
  readonly refused: number
}

/** The state of one work queue. Each step is synchronous, so no interruption can come between its parts. */
export class Workers<A, E> implements Member {
  readonly kind = "WorkQueue"
  readonly name: string
  readonly events: Hub<Refused> = new Hub()
  private readonly settings: Settings
  private readonly clock: Clock.Clock
  private readonly jobs = new Map<string, Job<A, E>>()
  private readonly queued = new LinkedList<Job<A, E>>()
  private readonly running = new Set<Job<A, E>>()
  private readonly finished = new LinkedList<Job<A, E>>()
  private readonly idle = Latch.makeUnsafe(true)
  private readonly counts = { Succeeded: 0, Failed: 0, Cancelled: 0, refused: 0 }
  private readonly refusals = new RefusalCache((policy, reason: BulkheadFull["reason"]) =>
    makeError(BulkheadFull, { _tag: "BulkheadFull", policy, reason })
  )
  private draining = false

  constructor(settings: Settings, clock: Clock.Clock) {
    this.name = settings.name
    this.settings = settings
    this.clock = clock
  }

  read(): Snapshot {
    const { Succeeded: succeeded, Failed: failed, Cancelled: cancelled, refused } = this.counts
    const { workers, maxQueue: capacity } = this.settings
    const [running, queued] = [this.running.size, this.queued.size]
    return { workers, running, queued, capacity, succeeded, failed, cancelled, refused }
  }

  /** `start` must return before the work begins, or a long queue of instant jobs would overflow the stack. */
  submit(start: (id: string) => Fiber.Fiber<A, E>): Exit.Exit<Job<A, E>, BulkheadFull> {
    const { workers, maxQueue } = this.settings
    if (this.draining || this.running.size + this.queued.size >= workers + maxQueue) {
      this.counts.refused++
      const { error, exit } = this.refusals.get(this.name, this.draining ? "Draining" : "QueueFull")
      this.events.emit({ _tag: "Refused", policy: this.name, key: undefined, error })
      return exit
    }
    const job: Job<A, E> = new Job(
      (job) => this.queued.join(job),
      () => start(job.id)
    )
    this.jobs.set(job.id, job)
    this.idle.closeUnsafe()
    this.startNext()
    return Exit.succeed(job)
  }

  find(id: string): Job<A, E> | undefined {
    this.forgetOld()
    return this.jobs.get(id)
  }

  /** Waits for the job's finalizers. */
  cancel(job: Job<A, E>): Effect.Effect<void> {
    return Effect.suspend(() => {
      const { phase } = job
      if (phase._tag === "Running") return Fiber.interrupt(phase.fiber)
      if (phase._tag === "Queued") {
        this.queued.leave(phase.place)
        this.finish(job, Exit.interrupt())
      }
      return Effect.void
    })
  }

  /** Waits for the jobs that it has now, and goes on taking others. */
  get caughtUp(): Effect.Effect<void> {
    return Effect.suspend(() => {
      const unfinished = [...this.running, ...this.queued.toArray()]
      return Effect.forEach(unfinished, ({ result }) => Effect.exit(Deferred.await(result)), { discard: true })
    })
  }

  /** Takes no more jobs and lets those it has finish. What is left after `drainTimeout` is cancelled. */
  get drain(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.draining = true
      if (this.idle.isOpen()) return Effect.void
      // A finalizer is uninterruptible, and a timeout could not end this wait.
      return Effect.timeoutOrElse(Effect.interruptible(this.idle.await), {
        duration: this.settings.drainTimeout,
        orElse: () => this.cancelAll()
      })
    })
  }

  /** For when the time to drain is up, whether the queue's own or a server's. */
  cancelAll(): Effect.Effect<void> {
    return Effect.suspend(() =>
      this.idle.isOpen() ? Effect.void : this.cancelEach(this.queued.toArray(), [...this.running])
    )
  }

  private cancelEach(queued: ReadonlyArray<Job<A, E>>, running: ReadonlyArray<Job<A, E>>): Effect.Effect<void> {
    const message = `${this.name}: out of time to drain, so cancelling ${running.length} running and ${queued.length} queued jobs`
    return Effect.logWarning(message).pipe(
      Effect.annotateLogs({ jobs: [...running, ...queued].map(({ id }) => id) }),
      // The queued go first, so that none starts on a worker that has just been freed.
      Effect.andThen(Effect.forEach(queued, (job) => this.cancel(job), { discard: true })),
      Effect.andThen(Effect.forEach(running, (job) => this.cancel(job), { discard: true, concurrency: "unbounded" }))
    )
  }

  private startNext(): void {
    const job = this.queued.first
    if (job?.phase._tag !== "Queued" || this.running.size >= this.settings.workers) return
    this.queued.leave(job.phase.place)
    this.running.add(job)
    const fiber = job.phase.start()
    job.phase = { _tag: "Running", fiber }
    fiber.addObserver((exit) => {
      this.running.delete(job)
      this.startNext()
      this.finish(job, exit)
    })
  }

  private finish(job: Job<A, E>, exit: Exit.Exit<A, E>): void {
    job.phase = { _tag: "Finished", exit, at: nowOf(this.clock), place: this.finished.join(job) }
    this.counts[job.status._tag as "Succeeded" | "Failed" | "Cancelled"]++
    this.forgetOld()
    Deferred.doneUnsafe(job.result, exit)
    if (this.running.size === 0) this.idle.openUnsafe()
  }

  private forgetOld(): void {
    const { maxResults, keepResultsFor } = this.settings
    const cutoff = nowOf(this.clock) - keepResultsFor
    for (let job = this.finished.first; job?.phase._tag === "Finished"; job = this.finished.first) {
      if (this.finished.size <= maxResults && job.phase.at > cutoff) return
      this.finished.leave(job.phase.place)
      this.jobs.delete(job.id)
    }
  }
}
