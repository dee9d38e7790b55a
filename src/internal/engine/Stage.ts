import type * as Effect from "effect/Effect"
import type { Call } from "./Call.ts"

/** The types of a call's value and errors are restored at the public surface. */
export type AnyEffect = Effect.Effect<unknown, unknown>

/** The same, while it may still need services. */
export type UserEffect = Effect.Effect<unknown, unknown, unknown>

export type Run = (call: Call) => AnyEffect

/**
 * The contract that every pattern meets: decide, perhaps wait, then run `next`.
 *
 * Stages run uninterruptibly. So a stage may take something and return `call.after(next(call), giveBack)` with
 * no gap in which an interruption could leak it. Anything that can block goes through `call.wait`.
 */
export type Stage = (call: Call, next: Run) => AnyEffect

export const passThrough: Stage = (call, next) => next(call)

/** A stage that Layers can wrap, or replace, while it is in use. */
export class Slot {
  run: Stage
  private readonly base: Stage
  private readonly wrappers = new Set<(inner: Stage) => Stage>()

  constructor(base: Stage = passThrough) {
    this.base = base
    this.run = base
  }

  /** Returns the way to undo it. `wrap` is applied again whenever the slot's wrappers change. */
  decorate(wrap: (inner: Stage) => Stage): () => void {
    const wrapper = (inner: Stage): Stage => wrap(inner)
    const compose = (): void => {
      this.run = [...this.wrappers].reduce((inner, outer) => outer(inner), this.base)
    }
    this.wrappers.add(wrapper)
    compose()
    return () => {
      this.wrappers.delete(wrapper)
      compose()
    }
  }
}

/** Composes once, outermost first. */
export const chain = (slots: ReadonlyArray<Slot | undefined>, last: Run): Run =>
  slots.reduceRight<Run>((next, slot) => (slot ? (call) => slot.run(call, next) : next), last)
