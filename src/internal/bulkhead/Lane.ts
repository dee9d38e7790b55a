import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { KeyedState } from "../collections/KeyTable.ts"
import { Line } from "../collections/Line.ts"
import type { Seat } from "./Seat.ts"

/**
 * The permits and the queue of one key. Nobody blocks on the Semaphore, whose own queue has no bound or length:
 * waiters stand in ours, and a newcomer tries for a permit only when that is empty.
 */
export class Lane extends KeyedState {
  limit: number
  inFlight = 0
  readonly queue: Line<Seat> = new Line()
  readonly tryTake: Effect.Effect<boolean>
  /** Hands free permits to waiters. Run it, uninterruptibly, after anything that adds either. */
  readonly serve: Effect.Effect<void>
  readonly giveBack: Effect.Effect<void>
  private readonly permits: Semaphore.Semaphore

  constructor(key: string | undefined, limit: number) {
    super(key)
    this.limit = limit
    this.permits = Semaphore.makeUnsafe(limit)
    this.tryTake = this.permits.takeIfAvailable(1)
    const serveIfWaiting = (): Effect.Effect<void> => (this.queue.size === 0 ? Effect.void : this.serve)
    this.giveBack = Effect.flatMap(this.permits.release(1), serveIfWaiting)
    this.serve = Effect.flatMap(this.tryTake, (taken) => {
      if (!taken) return Effect.void
      const seat = this.queue.first
      if (seat === undefined) return this.giveBack
      seat.admit()
      return serveIfWaiting()
    })
  }

  keepUntil(): number {
    return 0
  }

  /** Running calls keep their permits. Under a lower limit, none starts until enough have ended. */
  resize(limit: number): Effect.Effect<void> {
    this.limit = limit
    return Effect.andThen(
      Effect.suspend(() => this.permits.resize(this.limit)),
      this.serve
    )
  }
}
