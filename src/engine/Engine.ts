import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import { nowOf } from "../../schedules/internal/time.ts"
import type { InvalidPolicy } from "../Errors.ts"
import type * as Contract from "../extend/contract.ts"
import type { AnyEffect, AnyExit, AnyFiber, Guard, RunningPolicy, RunOptions } from "../extend/contract.ts"
import { Position } from "../extend/Definition.ts"
import { badPriority } from "../internal/caller.ts"
import type { Event, FellBack } from "../internal/events.ts"
import { Hub, type Origin } from "../internal/Hub.ts"
import type { Settings } from "../internal/options/Catalog.ts"
import type { Written } from "../internal/options/merge.ts"
import type { Member } from "../internal/Registry.ts"
import type { Reading } from "../Outcome.ts"
import { AttemptWork, Call } from "./Call.ts"
import { classify } from "./classify.ts"
import type { Declaration, Kind } from "./Declaration.ts"
import { DirectCall } from "./DirectCall.ts"
import type { AttemptCounts, Pipeline, Stage } from "./Frame.ts"
import { enter, nextAfter } from "./run.ts"
import { Slot } from "./Slot.ts"

/** A policy's counters since it was built and, under its name, the snapshot of each pattern that has one. */
export interface EngineSnapshot {
  readonly name: string
  readonly attempts: Readonly<AttemptCounts>
  readonly fallbacks: number
  readonly [pattern: string]: unknown
}

interface Attachment {
  readonly guard: Guard
  readonly position: number
}

/** A running policy. A standalone pattern is one too, with a single stage. */
export class Engine implements Pipeline, Member {
  readonly kind: Kind
  readonly name: string
  readonly timed: boolean
  readonly declaration: Declaration
  readonly events: Hub<Event> = new Hub()
  readonly counts: AttemptCounts = { successful: 0, failed: 0, timedOut: 0, deadlineExceeded: 0 }
  /** The patterns that are on, by name: its own, which follow its settings, and those that it shares. */
  readonly slots: Map<string, Slot> = new Map()
  stages: ReadonlyArray<Stage> = []
  settings: Settings
  closed = false
  /** Whether a call has started, so that a Layer which comes only now has come too late for it. */
  called = false
  private fallbacks = 0
  private readonly environment: Written
  private readonly attachments = new Set<Attachment>()
  /** The standalone instances that it shares, whose `classify` and `expected` also apply. */
  private sharedFrom: ReadonlyArray<RunningPolicy> = []
  private bypassed = false
  /** Whether the last call went straight to its work. A direct call is the cheaper kind only if it need not wait. */
  private startedAtOnce = true

  constructor(declaration: Declaration, environment: Written, settings: Settings) {
    this.kind = declaration.kind
    this.name = declaration.name
    this.timed = declaration.timed
    this.declaration = declaration
    this.environment = environment
    this.settings = settings
    this.matchSettings()
  }

  /** The result's errors are the work's and those of the patterns. The public modules say which. */
  run<A, E, R>(work: Effect.Effect<A, E, R> | AttemptWork<A, E, R>, options: RunOptions): Effect.Effect<A, E, R> {
    // An adapter's attempt may be held open, and would outlive a direct call's fiber.
    const direct =
      this.timed &&
      this.startedAtOnce &&
      !(work instanceof AttemptWork) &&
      (options.timeout ?? this.settings.timeout) < Number.POSITIVE_INFINITY
    const running = direct ? this.runDirect(work as AnyEffect, options) : this.runOnCaller(work as AnyEffect, options)
    return running as Effect.Effect<A, E, R>
  }

  private runDirect(work: AnyEffect, options: RunOptions): AnyEffect {
    return Effect.callback((resume) => {
      const caller = Fiber.getCurrent() as AnyFiber
      const call = new DirectCall(this, work, options, caller, resume)
      this.startedAtOnce = call.attempt.hasStarted
      return call.stop(caller)
    })
  }

  private runOnCaller(work: AnyEffect | AttemptWork, options: RunOptions): AnyEffect {
    return Effect.uninterruptibleMask((restore) => {
      const refusal = this.refuseAtOnce(options)
      if (refusal) return refusal
      const call = new Call(this, work, options, Fiber.getCurrent() as AnyFiber, restore)
      const next = call.endStep(enter(call, 0))
      this.startedAtOnce = call.hasStarted
      return next
    })
  }

  refuseAtOnce(options: RunOptions): AnyEffect | undefined {
    if (this.closed) return Effect.interrupt
    this.called = true
    return badPriority(this.name, options.priority)
  }

  read(call: Contract.Call, exit: AnyExit): Reading {
    return classify(call as Call, exit, this.sharedFrom)
  }

  emit<E extends Event>(event: E, origin?: Origin): void {
    this.events.emit(event, origin)
  }

  has(pattern: string): boolean {
    return this.slots.has(pattern)
  }

  forget(key: string): void {
    for (const { policy, instance } of this.slots.values()) if (policy === this) instance.forget?.(key)
  }

  find<Instance>(pattern: { readonly name: string; make(self: never): Instance }): Instance | undefined {
    return this.slots.get(pattern.name)?.instance as Instance | undefined
  }

  snapshot(now: number): EngineSnapshot {
    const patterns = this.declaration.definitions.flatMap(({ name, options }) =>
      options ? [[name, this.slots.get(name)?.instance.snapshot?.(now)]] : []
    )
    return { name: this.name, attempts: { ...this.counts }, fallbacks: this.fallbacks, ...Object.fromEntries(patterns) }
  }

  fellBack(error: unknown, key: string | undefined, fiber: AnyFiber): void {
    this.fallbacks++
    this.emit<FellBack>({ _tag: "FellBack", policy: this.name, key, error }, { fiber, context: fiber.context })
  }

  /** Puts a guard among its stages for the life of the scope. */
  attach(guard: Guard, position: number): Effect.Effect<void, never, Scope.Scope> {
    const attachment = { guard, position }
    const change = (how: "add" | "delete"): Effect.Effect<void> =>
      Effect.sync(() => {
        this.attachments[how](attachment)
        this.compose()
      })
    return Effect.acquireRelease(change("add"), () => change("delete"))
  }

  /** For tests: calls skip every pattern, though the patterns' controls are still there. */
  bypassPatterns(): void {
    this.bypassed = true
    this.compose()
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
          this.matchSettings()
          const own = [...this.slots.values()].filter(({ policy }) => policy === this)
          return Effect.all(
            own.flatMap(({ instance }) => instance.tune?.(nowOf(clock)) ?? []),
            { discard: true }
          )
        })
      )
    )
  }

  /** Running calls keep their limits. Queued and new calls are interrupted. */
  close(): void {
    this.closed = true
    for (const { instance } of this.slots.values()) instance.close?.(this)
    this.events.close()
  }

  /** Creates the patterns that the settings ask for, and drops those that they no longer do. The rest keep their state. */
  private matchSettings(): void {
    const { definitions, shared } = this.declaration
    for (const definition of definitions) {
      const { name } = definition
      const given = Object.hasOwn(shared, name) ? shared[name] : undefined
      const settings = definition.options ? this.settings[name] : {}
      const current = this.slots.get(name)
      if (given instanceof Slot) this.slots.set(name, given)
      else if (settings === undefined && given === undefined) this.slots.delete(name)
      else if (current) current.settings = settings
      else this.slots.set(name, new Slot(definition, this, settings, given))
    }
    this.sharedFrom = [...this.slots.values()].flatMap(({ policy }) => (policy === this ? [] : policy))
    this.compose()
  }

  private compose(): void {
    const slots = this.bypassed ? [] : this.declaration.definitions.flatMap(({ name }) => this.slots.get(name) ?? [])
    const patterns = slots.flatMap((slot) => {
      const { position = Position.attempt } = slot.definition
      const at = typeof position === "number" ? position : position(this)
      return slot.guard || slot.driver ? { holder: slot, driver: slot.driver, position: at } : []
    })
    const attached = [...this.attachments].map((holder) => ({ holder, driver: undefined, position: holder.position }))
    this.stages = [...patterns, ...attached]
      .sort((a, b) => a.position - b.position)
      .map(({ holder, driver }, index) => ({ holder, driver, next: nextAfter(index + 1) }))
  }
}
