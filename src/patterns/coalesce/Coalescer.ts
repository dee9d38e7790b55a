import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import { badArgument } from "../../extend/Options.ts"
import {
  type Call,
  type Drive,
  type Driver,
  type Guard,
  type Next,
  type Permit,
  type Refusal,
  type Result,
  Waiter
} from "../../extend/Pattern.ts"

/** One run of the work, and the calls that wait for it. */
class SharedRun implements Guard {
  readonly waiters = new Set<Follower>()
  fiber: Fiber.Fiber<Result> | undefined = undefined

  /** Tells the calls that the work itself makes from the others. */
  readonly permit: Permit = {}

  enter(): Permit {
    return this.permit
  }
}

class Follower extends Waiter<Result | Refusal> {
  private readonly run: SharedRun

  constructor(call: Call, run: SharedRun) {
    super(call, Number.POSITIVE_INFINITY)
    this.run = run
    run.waiters.add(this)
  }

  protected dequeue(): void {
    this.run.waiters.delete(this)
  }

  protected expired(): Refusal {
    return this.call.refuseLate()
  }
}

/** The body of a `fetch` response can be read only once, so each waiter but the last gets a clone. */
const withOwnBody = (result: Result): Result => {
  const response = result.reading.status !== undefined && Exit.isSuccess(result.exit) ? result.exit.value : undefined
  return Predicate.hasProperty(response, "clone") && !(response as Response).bodyUsed
    ? result.withExit(Exit.succeed((response as Response).clone()))
    : result
}

/** Lets overlapping calls with one `coalesce` key share one run of everything further in. */
export class Coalescer implements Driver {
  private readonly runs = new Map<string, SharedRun>()
  private joined = 0

  run(call: Call, next: Next): Drive | undefined {
    const { coalesce } = call.options
    if (coalesce === undefined) return undefined
    const { name, settings } = call.policy
    if (typeof coalesce !== "string" && !Number.isFinite(coalesce)) {
      return badArgument(name, "coalesce", coalesce, "a string or a number")
    }
    if (!call.idempotent) {
      return badArgument(name, "idempotent", false, "true for a call with `coalesce`, since its own work may never run")
    }
    const key = JSON.stringify([call.tenant, call.key, coalesce])
    const running = this.runs.get(key)
    // A call that the run itself makes would wait for ever. Past the bound, calls only lose the sharing.
    const alone = running
      ? call.enclosingPermit((permit): permit is Permit => permit === running.permit) !== undefined
      : this.runs.size >= settings.maxKeys
    return alone || call.now() >= call.deadline ? undefined : this.join(key, call, next)
  }

  /** How many calls have shared another's run. */
  snapshot(): number {
    return this.joined
  }

  private join(key: string, call: Call, next: Next): Drive {
    return Effect.uninterruptibleMask((restore) => {
      const run = this.runs.get(key) ?? new SharedRun()
      const waiter = new Follower(call, run)
      if (this.runs.has(key)) this.joined++
      else this.start(key, run, next(call, { shared: true, guard: run }), call)
      return Effect.onExitPrimitive(restore(waiter.ready), () => {
        waiter.leave()
        if (run.waiters.size > 0 || this.runs.get(key) !== run) return undefined
        this.runs.delete(key)
        return run.fiber && Fiber.interrupt(run.fiber)
      })
    })
  }

  private start(key: string, run: SharedRun, attempt: Effect.Effect<Result>, call: Call): void {
    this.runs.set(key, run)
    run.fiber = Effect.runForkWith(call.context)(attempt)
    run.fiber.addObserver((exit) => {
      if (this.runs.get(key) === run) this.runs.delete(key)
      for (const waiter of run.waiters) waiter.resume(run.waiters.size > 1 ? Exit.map(exit, withOwnBody) : exit)
    })
  }
}
