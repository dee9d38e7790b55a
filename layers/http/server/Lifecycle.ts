// The server's shutdown: which phase it is in, and what it must wait for.
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { Connections } from "./Connections.ts"
import type { Jobs } from "./jobs.ts"

/** Work that a shutdown waits for. */
export interface InFlight {
  /** Its place in the list of such work. */
  index: number
  /** Stops it, when the grace period is over. */
  abort(): Effect.Effect<void>
}

export interface ShutdownPlan {
  readonly pauseMillis: number
  readonly graceMillis: number
  readonly jobs: Jobs
}

/** Interrupted work may need a client to undo what it did. */
const timeForFinalizers = "1 second"

export class Lifecycle {
  /** `Unready` still serves, since a balancer takes a while to notice. `Draining` refuses new work. */
  phase: "Serving" | "Unready" | "Draining" = "Serving"
  readonly draining: Latch.Latch = Latch.makeUnsafe()
  readonly connections: Connections = new Connections()
  // Not a Set, since V8 keeps a Set's old hash tables for a while, and they would keep finished requests in memory.
  private readonly inFlight: Array<InFlight> = []
  private readonly idle = Latch.makeUnsafe(true)

  enter(work: InFlight): void {
    this.idle.closeUnsafe()
    work.index = this.inFlight.push(work) - 1
  }

  leave(work: InFlight): void {
    const last = this.inFlight.pop()
    if (last && last !== work) {
      last.index = work.index
      this.inFlight[work.index] = last
    }
    if (this.inFlight.length === 0) this.idle.openUnsafe()
  }

  shutDown({ pauseMillis, graceMillis, jobs }: ShutdownPlan): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      this.phase = "Unready"
      if (pauseMillis > 0) yield* Effect.sleep(pauseMillis)
      this.phase = "Draining"
      yield* this.draining.open
      // Requests come first, since they can still submit jobs.
      const finish = Effect.all([
        this.idle.await,
        Effect.ignoreCause(jobs.finish, { log: true }),
        this.connections.flushed
      ])
      yield* Effect.timeoutOrElse(finish, { duration: graceMillis, orElse: () => this.abortAll(jobs.cancel) })
      yield* this.connections.closeRemaining
    })
  }

  private abortAll(cancelJobs: Effect.Effect<void>): Effect.Effect<void> {
    const unfinished = [...this.inFlight]
    return Effect.logWarning("The shutdown's grace period is over", { interrupted: unfinished.length }).pipe(
      Effect.andThen(Effect.forEach(unfinished, (work) => work.abort())),
      Effect.andThen(Effect.timeoutOption(Effect.andThen(cancelJobs, this.idle.await), timeForFinalizers)),
      Effect.asVoid
    )
  }
}
