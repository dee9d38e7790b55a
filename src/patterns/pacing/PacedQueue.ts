import * as Effect from "effect/Effect"
import { Throttled } from "../../Errors.ts"
import {
  type Call,
  makeError,
  makeTimer,
  type Refusal,
  type Result,
  refuse,
  retryAfterField,
  type Self,
  Waiter
} from "../../extend/Pattern.ts"
import { Heap, type HeapNode } from "../../internal/collections/Heap.ts"
import type { PacingSettings } from "./options.ts"
import type { Sent } from "./Pace.ts"
import { QuotaState } from "./QuotaState.ts"

interface Entry extends HeapNode {
  readonly waiter: PacedWaiter
}

class PacedWaiter extends Waiter {
  readonly entry: Entry = { at: 0, order: 0, index: -1, waiter: this }
  readonly permit: PacedPermit
  private readonly queue: PacedQueue

  constructor(queue: PacedQueue, call: Call, permit: PacedPermit) {
    super(call, Number.POSITIVE_INFINITY)
    this.queue = queue
    this.permit = permit
  }

  protected dequeue(): void {
    this.queue.remove(this)
  }

  protected expired(): Refusal {
    return this.call.refuseLate()
  }
}

/** One attempt's place in the queue, and then among the calls in flight. */
export class PacedPermit {
  readonly heedsDeadline = true
  waiter: PacedWaiter | undefined = undefined
  admitted = false
  delayed = false
  private sent: Sent | undefined = undefined
  readonly queue: PacedQueue
  /** The attempt that this one repeats. Until this one starts, that may still be what the caller gets. */
  private readonly previous: Result | undefined

  constructor(queue: PacedQueue, previous: Result | undefined) {
    this.queue = queue
    this.previous = previous
  }

  get ready(): Effect.Effect<Refusal | undefined, unknown> | undefined {
    return this.waiter?.ready
  }

  start(attempt: Call): void {
    this.sent ??= this.queue.pace.send(attempt.now())
    if (this.previous?.held === false) this.previous.discard()
  }

  observe(result: Result): void {
    const { queue, sent } = this
    this.waiter?.leave()
    if (sent) queue.record(result, sent, this.delayed, queue.self.settings)
    if (this.admitted) queue.inFlight--
    queue.serve()
  }
}

/** The calls of one key and tenant, which go as its quota allows: by priority, and then in order. */
export class PacedQueue extends QuotaState {
  readonly self: Self<PacingSettings>
  readonly waiting: Heap<Entry> = new Heap()
  private readonly timer = makeTimer(() => this.serve(this.timer.at))
  private joined = 0

  constructor(self: Self<PacingSettings>, key: string | undefined) {
    super(key)
    this.self = self
  }

  enter(call: Call, previous: Result | undefined): PacedPermit | Refusal {
    const permit = new PacedPermit(this, previous)
    if (this.waiting.size === 0) this.expire(call.now())
    if (this.waiting.size === 0 && this.nextAt <= call.now()) {
      permit.admitted = true
      this.admit(call.now())
    } else if (this.gaveUp || this.waiting.size >= this.self.settings.maxQueue) {
      return this.refusal(call)
    } else {
      permit.waiter = new PacedWaiter(this, call, permit)
      permit.waiter.entry.order = this.joined++
      this.waiting.set(permit.waiter.entry, call.rank)
      if (this.waiting.size === 1 || this.self.policy.closed) this.serve()
    }
    return permit
  }

  remove({ entry, call }: PacedWaiter): void {
    this.waiting.delete(entry)
    if (this.waiting.size === 0) call.timers.cancel(this.timer)
  }

  /** `due` is the time that the timer was set for, which the clock may lag. */
  serve(due: number = Number.NEGATIVE_INFINITY): void {
    for (let first = this.waiting.first; first; first = this.waiting.first) {
      const { waiter } = first
      const { call, permit } = waiter
      const now = Math.max(due, call.now())
      if (this.self.policy.closed) waiter.resume(Effect.interrupt)
      else if (this.gaveUp) waiter.resume(Effect.succeed(this.refusal(call)))
      else if (this.nextAt > now) {
        call.timers.set(this.timer, this.nextAt, now)
        break
      } else {
        permit.admitted = true
        permit.delayed = this.isPaced
        this.admit(now)
        waiter.resume(Effect.undefined)
      }
    }
  }

  private refusal(call: Call): Refusal<Throttled> {
    const wait = retryAfterField(Math.max(0, Math.ceil(this.nextAt - call.now())))
    return refuse(makeError(Throttled, { _tag: "Throttled", policy: call.policy.name, ...wait }))
  }
}
