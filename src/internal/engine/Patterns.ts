import * as Effect from "effect/Effect"
import type { Breaker } from "../breaker/Breaker.ts"
import type { Compartment } from "../bulkhead/Compartment.ts"
import type { Hedger } from "../hedge/Hedger.ts"
import type { Settings } from "../options/settings.ts"
import type { Limiter } from "../rateLimit/Limiter.ts"
import { type Budget, Budgets, sharedBudget } from "../retry/Budgets.ts"
import type { Retrier } from "../retry/Retrier.ts"
import type { Throttle } from "../throttle/Throttle.ts"
import type { Host } from "./Call.ts"
import type { Declaration } from "./Declaration.ts"

interface BySection {
  circuitBreaker: Breaker
  retry: Retrier
  hedge: Hedger
  throttle: Throttle
  bulkhead: Compartment
  rateLimit: Limiter
}

/** Each public module passes in the patterns that it can have, so that importing one does not bundle the others. */
export type PatternMakers = {
  readonly [Section in keyof BySection]?: new (
    owner: Host,
    settings: NonNullable<Settings[Section]>
  ) => BySection[Section]
}

/** The patterns that a policy runs: its own, which follow its settings, and those that it shares. */
export class Patterns {
  circuitBreaker: Breaker | undefined
  retry: Retrier | undefined = undefined
  hedge: Hedger | undefined = undefined
  throttle: Throttle | undefined = undefined
  bulkhead: Compartment | undefined
  rateLimit: Limiter | undefined
  budget: Budget | undefined
  private readonly host: Host
  private readonly shared: Declaration["shared"]
  private readonly makers: PatternMakers

  constructor(host: Host, shared: Declaration["shared"], makers: PatternMakers) {
    this.host = host
    this.shared = shared
    this.makers = makers
    this.circuitBreaker = shared.circuitBreaker?.patterns.circuitBreaker
    this.bulkhead = shared.bulkhead?.patterns.bulkhead
    this.rateLimit = shared.rateLimit?.patterns.rateLimit
    this.budget = shared.budget && sharedBudget(shared.budget)
    this.match()
  }

  /** Brings the patterns in line with the host's settings, keeping their state. */
  tune(now: number): Effect.Effect<void> {
    this.match()
    const { circuitBreaker, retry, hedge, throttle, bulkhead, rateLimit, budget, maxKeys } = this.host.settings
    if (circuitBreaker) this.circuitBreaker?.tune(circuitBreaker, { now: () => now })
    if (retry && this.retry) this.retry.settings = retry
    if (hedge) this.hedge?.tune(hedge)
    if (throttle) this.throttle?.tune(throttle)
    if (rateLimit) this.rateLimit?.tune(rateLimit, now)
    if (budget && this.budget instanceof Budgets) {
      this.budget.terms = budget
      this.budget.accounts.maxKeys = maxKeys
    }
    return (bulkhead && this.bulkhead?.tune(bulkhead)) ?? Effect.void
  }

  /** Creates the patterns that the settings ask for, and drops those that they no longer do. */
  private match(): void {
    const { host, shared } = this
    const own = <Section extends keyof BySection>(section: Section, current: BySection[Section] | undefined) => {
      const settings = host.settings[section]
      const Maker = this.makers[section]
      return settings && Maker ? (current ?? new Maker(host, settings)) : undefined
    }
    if (!shared.circuitBreaker) this.circuitBreaker = own("circuitBreaker", this.circuitBreaker)
    if (!shared.bulkhead) this.bulkhead = own("bulkhead", this.bulkhead)
    if (!shared.rateLimit) this.rateLimit = own("rateLimit", this.rateLimit)
    if (!shared.budget) this.budget = host.settings.budget && (this.budget ?? new Budgets(host, host.settings.budget))
    this.retry = own("retry", this.retry)
    this.hedge = own("hedge", this.hedge)
    this.throttle = own("throttle", this.throttle)
    if (this.retry) this.retry.budget = this.budget
    if (this.hedge) this.hedge.siblings = this
  }
}
