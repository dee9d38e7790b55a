import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Result from "effect/Result"
import { nowOf } from "../../../schedules/internal/time.ts"
import type { InvalidPolicy } from "../../Errors.ts"
import type { PolicyEvent } from "../../Events.ts"
import type { Written } from "../options/merge.ts"
import type { Settings } from "../options/settings.ts"
import { badPriority } from "../standing.ts"
import { Attempts, scopeAttempt } from "./Attempts.ts"
import type { AdapterOptions } from "./adapter.ts"
import { type AnyFiber, Call, type Host } from "./Call.ts"
import type { Declaration, Kind } from "./Declaration.ts"
import { Hub } from "./Hub.ts"
import { type PatternMakers, Patterns } from "./Patterns.ts"
import type { Member } from "./Registry.ts"
import { type AnyEffect, chain, type Run, Slot } from "./Stage.ts"

export const noOptions: AdapterOptions = {}

/** A running policy. A standalone pattern is one too, with a single stage. */
export class Engine implements Host, Member {
  readonly kind: Kind
  readonly name: string
  readonly timed: boolean
  readonly declaration: Declaration
  readonly sharedBreaker: Host | undefined
  readonly events: Hub<PolicyEvent> = new Hub()
  readonly patterns: Patterns
  readonly attempts: Attempts = new Attempts()
  /** Around the whole call, inside any fallback. */
  readonly wholeCall: Slot = new Slot()
  settings: Settings
  closed = false
  fallbacks = 0
  private readonly environment: Written
  private pipeline: Run

  constructor(declaration: Declaration, environment: Written, settings: Settings, makers: PatternMakers) {
    this.kind = declaration.kind
    this.name = declaration.name
    this.timed = declaration.timed
    this.declaration = declaration
    this.sharedBreaker = declaration.shared.circuitBreaker
    this.environment = environment
    this.settings = settings
    this.patterns = new Patterns(this, declaration.shared, makers)
    this.pipeline = this.compose()
  }

  /** The result's errors are the work's and those of the patterns. The public modules say which. */
  run<A, E, R>(work: Effect.Effect<A, E, R>, options: AdapterOptions): Effect.Effect<A, E, R> {
    return Effect.uninterruptibleMask((restore) => {
      if (this.closed) return Effect.interrupt
      const invalid = badPriority(this.name, options.priority)
      if (invalid) return invalid
      const fiber = Fiber.getCurrent() as AnyFiber
      return this.pipeline(new Call(this, work as AnyEffect, options, fiber, restore))
    }) as Effect.Effect<A, E, R>
  }

  refuseLate(call: Call): Effect.Effect<never, unknown> {
    return this.attempts.refuseLate(call)
  }

  fellBack(error: unknown, key: string | undefined, fiber: AnyFiber): void {
    this.fallbacks++
    this.events.emit({ _tag: "FellBack", policy: this.name, key, error }, { fiber, context: fiber.context })
  }

  /**
   * Checks a file's overrides, which replace any given before, and returns the Effect that applies them. Checking
   * changes nothing, so that a file can be taken by all of its policies or by none.
   */
  prepare(overrides: Written): Result.Result<Effect.Effect<void>, InvalidPolicy> {
    return Result.map(this.declaration.resolve(overrides, this.environment), (settings) =>
      Effect.uninterruptible(
        Effect.clockWith((clock) => {
          this.settings = settings
          const resized = this.patterns.tune(nowOf(clock))
          this.pipeline = this.compose()
          return resized
        })
      )
    )
  }

  /** Running calls keep their limits. Queued and new calls are interrupted. */
  close(): void {
    this.closed = true
    this.patterns.bulkhead?.dismiss(this)
    this.patterns.rateLimit?.dismiss(this)
    for (const circuit of this.patterns.circuitBreaker?.all() ?? []) circuit.announceChange()
    this.events.close()
  }

  private compose(): Run {
    const { circuitBreaker, retry, hedge, throttle, bulkhead, rateLimit } = this.patterns
    const outer = this.settings.order === "retry-inside" ? [circuitBreaker, retry] : [retry, circuitBreaker]
    const attempt = chain([throttle?.slot, bulkhead?.slot, rateLimit?.slot], this.attempts.run)
    return chain([this.wholeCall, ...outer.map((pattern) => pattern?.slot), hedge?.slot], (call) =>
      scopeAttempt(call, attempt)
    )
  }
}
