import * as Effect from "effect/Effect"
import {
  type Call,
  type Drive,
  type Driver,
  KeyTable,
  type Next,
  type Permit,
  type Result,
  type Self
} from "../../extend/Pattern.ts"
import type { PacingSettings } from "./options.ts"
import { PacedPermit, PacedQueue } from "./PacedQueue.ts"
import { saysSlowDown } from "./QuotaState.ts"

export interface PacingSnapshot {
  readonly waiting: number
  /** Attempts that were told to slow down. */
  readonly slowDowns: number
  /** Calls a second, for the slowest key and tenant. Undefined until the dependency has refused a call. */
  readonly rate: number | undefined
}

/** A call that is refused this often while others succeed can never fit, as one with more tokens than the quota. */
const maxRefusalsAlone = 12

const mayRepeat = (result: Result): boolean => result.reading.retryable && !result.forbidsRetry()

/** Holds calls to the pace that the dependency allows, and repeats those that it tells to slow down. */
export class Pacer implements Driver {
  private readonly self: Self<PacingSettings>
  private readonly queues: KeyTable<PacedQueue>
  private slowDowns = 0

  constructor(self: Self<PacingSettings>) {
    this.self = self
    this.queues = new KeyTable(self.policy.settings.maxKeys, (key) => new PacedQueue(self, key))
  }

  run(call: Call, next: Next): Drive | undefined {
    // A call made by an attempt in flight, as for a token, could otherwise wait for that attempt to end.
    const isOurs = (permit: Permit): permit is PacedPermit =>
      permit instanceof PacedPermit && permit.queue.self === this.self
    if (call.enclosingPermit(isOurs)) return undefined
    const { key, tenant } = call
    const id = key === undefined && tenant === undefined ? undefined : JSON.stringify([key, tenant])
    return Effect.acquireUseRelease(
      // Keys that find the table full share the queue of calls with no key.
      Effect.sync(() => this.queues.acquire(id, call) ?? this.queues.unkeyed),
      (queue) => this.untilAccepted(queue, call, next),
      (queue) => Effect.sync(() => this.queues.release(queue))
    )
  }

  snapshot(): PacingSnapshot {
    const queues = this.queues.all()
    const interval = queues.reduce((longest, { pace }) => Math.max(longest, pace.interval), 0)
    return {
      waiting: queues.reduce((sum, { waiting }) => sum + waiting.size, 0),
      slowDowns: this.slowDowns,
      rate: interval > 0 ? 1_000 / interval : undefined
    }
  }

  tune(): void {
    this.queues.maxKeys = this.self.policy.settings.maxKeys
  }

  close(): void {
    for (const queue of this.queues.all()) queue.serve()
  }

  private untilAccepted(queue: PacedQueue, call: Call, next: Next): Effect.Effect<Result> {
    let refusalsWithEveryone = 0
    const attempt = (previous?: Result): Effect.Effect<Result> => {
      const { successes } = queue
      return Effect.flatMap(next(call, { guard: { enter: (call) => queue.enter(call, previous) } }), (result) => {
        if (!saysSlowDown(result)) return Effect.succeed(result)
        this.slowDowns++
        if (queue.successes === successes) refusalsWithEveryone++
        const hopeless = queue.gaveUp || call.attempts - refusalsWithEveryone >= maxRefusalsAlone
        if (hopeless || !mayRepeat(result) || call.policy.closed) return Effect.succeed(result)
        // An attempt that is held open has its permits, which must not wait with us.
        return Effect.andThen((result.held && result.discard()) || Effect.void, () => attempt(result))
      })
    }
    return attempt()
  }
}
