import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import {
  type Call,
  type Guard,
  type Next,
  type Permit,
  type Refusal,
  type Result,
  Waiter
} from "../../extend/Pattern.ts"

/** Whether an attempt of the call's own policy is waiting for it, and so would lend it a permit. */
const isNested = ({ policy, enclosing }: Call): boolean => {
  for (let outer = enclosing; outer; outer = outer.enclosing) if (outer.policy === policy) return true
  return false
}

/** The body of a `fetch` response can be read only once, so each waiter but the last gets a clone. */
const withOwnBody = (result: Result): Result => {
  const value = result.reading.status !== undefined && Exit.isSuccess(result.exit) ? result.exit.value : undefined
  const response = Predicate.hasProperty(value, "clone") ? (value as Response) : undefined
  if (response === undefined || response.bodyUsed || response.body?.locked) return result
  return result.withExit(Exit.succeed(response.clone()))
}

/** One run of the work, and the calls that wait for it. It is a permit of its own attempts, to learn when one starts. */
export class SharedRun implements Guard, Permit {
  readonly waiters: Set<RunWaiter> = new Set()
  readonly next: Next
  started = false
  private readonly first: Call
  private readonly nested: boolean
  /** A run has no deadline, so if it hung, a steady supply of newcomers would keep it going and all fail with it. */
  private readonly joinableUntil: number
  private fiber: Fiber.Fiber<Result> | undefined = undefined

  constructor(first: Call, next: Next) {
    this.first = first
    this.next = next
    this.nested = isNested(first)
    this.joinableUntil = Number.isFinite(first.timeout) ? first.now() + first.policy.settings.deadline : first.deadline
  }

  enter(): Permit {
    return this
  }

  start(): void {
    this.started = true
  }

  /** While the run is still in a queue, a call that the queue would serve sooner is better off with a run of its own. */
  suits(call: Call): boolean {
    if (call.now() >= this.joinableUntil) return false
    return this.started || (call.rank >= this.first.rank && (this.nested || !isNested(call)))
  }

  launch(onEnd: () => void): void {
    const { first, waiters } = this
    this.fiber = Effect.runForkWith(first.context)(this.next(first, { shared: true, guard: this }))
    this.fiber.addObserver((exit) => {
      onEnd()
      for (const waiter of waiters) waiter.resume(waiters.size > 1 ? Exit.map(exit, withOwnBody) : exit)
    })
  }

  interrupt(): Effect.Effect<void> | undefined {
    return this.fiber && Fiber.interrupt(this.fiber)
  }
}

export class RunWaiter extends Waiter<Result | Refusal> {
  private readonly run: SharedRun

  constructor(call: Call, run: SharedRun) {
    super(call, Number.POSITIVE_INFINITY)
    this.run = run
    run.waiters.add(this)
  }

  protected dequeue(): void {
    this.run.waiters.delete(this)
  }

  /** A refusal would promise that no attempt had started. */
  protected expired(): Result | Refusal {
    const { call, run } = this
    return run.started ? run.next.judge(call, Exit.fail(call.expire())) : call.refuseLate()
  }
}
