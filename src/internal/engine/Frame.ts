import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { AnyEffect } from "./Stage.ts"

/** Sees how an effect ended. Returns what to go on with, or `undefined` to let that result stand. */
export type Then = (exit: Exit.Exit<unknown, unknown>) => AnyEffect | undefined

// A class, not a literal: with many calls in flight V8 allocates literals straight into the old generation, where a dead
// one keeps its whole call from being collected young.
class Step {
  readonly run: Then
  next: Step | undefined = undefined

  constructor(run: Then) {
    this.run = run
  }
}

/** The steps after one that throws must still run, since they give things back. */
const attempt = (step: Then, exit: Exit.Exit<unknown, unknown>): AnyEffect | undefined => {
  try {
    return step(exit)
  } catch (defect) {
    return Effect.die(defect)
  }
}

/**
 * An effect and the steps that follow it, innermost first. Every operation of Effect's run loop costs about as much as
 * a whole pattern's logic, so the stages of a call share one frame on the fiber's stack where each would have had its own.
 */
export class Frame {
  readonly effect: AnyEffect
  private first: Step | undefined
  private last: Step

  constructor(effect: AnyEffect, then: Then) {
    this.first = this.last = new Step(then)
    this.effect = this.follow(effect)
  }

  add(then: Then): void {
    this.last.next = new Step(then)
    this.last = this.last.next
  }

  private follow(effect: AnyEffect): AnyEffect {
    return Effect.matchCauseEffect(effect, {
      onSuccess: (value) => this.resume(Exit.succeed(value)),
      onFailure: (cause) => this.resume(Exit.failCause(cause))
    })
  }

  private resume(exit: Exit.Exit<unknown, unknown>): AnyEffect {
    for (let step = this.first; step; step = step.next) {
      const replacement = attempt(step.run, exit)
      if (replacement === undefined) continue
      this.first = step.next
      return step.next ? this.follow(replacement) : replacement
    }
    return exit
  }
}
