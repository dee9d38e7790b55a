/** A cap on retries as a share of recent calls, so that an outage does not multiply the load. */
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import { check } from "./internal/arguments.ts"
import { defaultTerms, Ledger } from "./internal/Ledger.ts"
import { nowOf } from "./internal/time.ts"

const TypeId = "~effect-resilience/RetryBudget"

export interface Options {
  /** Retries earned by each call. Earnings last 5 to 10 s. Default: 0.2. */
  readonly ratio?: number | undefined
  /** Retries that need no earnings. An empty reserve refills in 100 s. Default: 10. */
  readonly reserve?: number | undefined
}

export interface RetryBudget {
  readonly [TypeId]: typeof TypeId
  /** How many retries it could pay for now. */
  readonly remaining: Effect.Effect<number>
  /** For code that counts its own calls. `now` is the `Clock`'s monotonic time, in milliseconds. */
  readonly earnUnsafe: (now: number) => void
  readonly trySpendUnsafe: (now: number) => boolean
  readonly remainingUnsafe: (now: number) => number
}

export const isRetryBudget = (value: unknown): value is RetryBudget => Predicate.hasProperty(value, TypeId)

const atPresent = <A>(f: (now: number) => A): Effect.Effect<A> =>
  Effect.clockWith((clock) => Effect.succeed(f(nowOf(clock))))

/** A budget to share among schedules and policies. Dies with an `IllegalArgumentError` for a bad option. */
export const make = (options: Options = {}): Effect.Effect<RetryBudget> =>
  Effect.sync(() => {
    const { ratio = defaultTerms.ratio, reserve = defaultTerms.reserve } = options
    check(ratio >= 0 && ratio <= 1, "ratio", ratio, "a fraction from 0 to 1, such as 0.2 for 20%")
    check(Number.isInteger(reserve) && reserve >= 0, "reserve", reserve, "a whole number of 0 or more")
    const terms = { ratio, reserve }
    const ledger = new Ledger()
    const remainingUnsafe = (now: number): number => Math.floor(ledger.balance(terms, now))
    return {
      [TypeId]: TypeId,
      remaining: atPresent(remainingUnsafe),
      earnUnsafe: (now) => ledger.earn(terms, now),
      trySpendUnsafe: (now) => ledger.trySpend(terms, now),
      remainingUnsafe
    }
  })

/**
 * Ends a schedule when the budget cannot pay for its next retry. Each `Effect.retry` that starts the schedule counts
 * as a call. Apply it last, so that it pays only for retries that the rest of the schedule allows.
 *
 * ```ts
 * const schedule = Backoff.exponential().pipe(Schedule.upTo({ times: 3 }), RetryBudget.limit(budget))
 * ```
 */
export const limit: {
  (budget: RetryBudget): <Out, In, E, R>(self: Schedule.Schedule<Out, In, E, R>) => Schedule.Schedule<Out, In, E, R>
  <Out, In, E, R>(self: Schedule.Schedule<Out, In, E, R>, budget: RetryBudget): Schedule.Schedule<Out, In, E, R>
} = dual(2, <Out, In, E, R>(self: Schedule.Schedule<Out, In, E, R>, budget: RetryBudget) =>
  Schedule.fromStep(
    Effect.andThen(
      atPresent(budget.earnUnsafe),
      Schedule.toStep(Schedule.while(self, () => atPresent(budget.trySpendUnsafe)))
    )
  )
)
