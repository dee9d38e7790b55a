import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"

const none = Number.POSITIVE_INFINITY

/**
 * How long the current fiber may run. Child fibers inherit it with the rest of the context. It ends with the work that it
 * was made for, so a fiber that is left behind is bound only by the limits around that work which are still running.
 */
export class TimeLimit {
  /** How many limits enclose this one. */
  readonly depth: number
  /** The attempt of a policy that this limit was made for, while it runs or is held open. */
  attempt: unknown
  /** How timed work ended, even if the caller had left by then. */
  exit: Exit.Exit<unknown, unknown> | undefined = undefined
  protected outer: TimeLimit | undefined
  protected ownDeadline: number
  protected timeoutAt = none
  protected ended = false

  constructor(outer: TimeLimit | undefined, deadline: number, attempt?: unknown) {
    this.outer = outer
    this.ownDeadline = deadline
    this.attempt = attempt
    this.depth = outer ? outer.depth + 1 : 0
  }

  /** The nearest deadline. Every policy below enforces it. */
  get deadline(): number {
    return this.outer ? Math.min(this.ownDeadline, this.outer.deadline) : none
  }

  /** The nearest deadline or timeout. Only its owner enforces a timeout. */
  get stopsAt(): number {
    return this.outer ? Math.min(this.ownDeadline, this.timeoutAt, this.outer.stopsAt) : none
  }

  get nearestAttempt(): unknown {
    return this.attempt ?? this.outer?.nearestAttempt
  }

  /** The context for the work that it limits. */
  inside(context: Context.Context<never>): Context.Context<never> {
    return Context.addUnsafe(context, CurrentTimeLimit.key, this)
  }

  /** Puts off the interruption of this limit, and of those around it, until the result is called. */
  shield(): () => void {
    return this.outer && !this.ended ? this.outer.shield() : () => {}
  }

  end(): void {
    this.ended = true
    this.ownDeadline = this.timeoutAt = none
    this.attempt = undefined
    // Otherwise work that keeps forking its own successor would hold on to every limit that it ever had.
    while (this.outer?.ended) this.outer = this.outer.outer
  }
}

/** Hides the limits around it, but not the attempts. */
class Unlimited extends TimeLimit {
  override get deadline(): number {
    return none
  }

  override get stopsAt(): number {
    return none
  }

  override shield(): () => void {
    return () => {}
  }

  /** It goes on hiding the limits from any fiber that is left behind. */
  override end(): void {
    this.outer = undefined
  }
}

export const noTimeLimit: TimeLimit = new TimeLimit(undefined, none)

export const CurrentTimeLimit: Context.Reference<TimeLimit> = Context.Reference("effect-resilience/TimeLimit", {
  defaultValue: () => noTimeLimit
})

/** Frees the effect of every time limit. Its calls are still nested in the enclosing attempt, and may use its permit. */
export const withoutTimeLimits = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => {
    const limit = new Unlimited(fiber.getRef(CurrentTimeLimit), none)
    return Effect.onExitPrimitive(Effect.provideService(effect, CurrentTimeLimit, limit), () => void limit.end())
  })
