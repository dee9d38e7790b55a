import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { AnyEffect } from "./Stage.ts"

/** Sees how an effect ended. Returns what to go on with, or `undefined` to let that result stand. */
export type Then = (exit: Exit.Exit<unknown, unknown>) => AnyEffect | undefined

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
  private readonly steps: Array<Then>
  private done = 0

  constructor(effect: AnyEffect, first: Then) {
    this.steps = [first]
    this.effect = this.follow(effect)
  }

  add(step: Then): void {
    this.steps.push(step)
  }

  private follow(effect: AnyEffect): AnyEffect {
    return Effect.matchCauseEffect(effect, {
      onSuccess: (value) => this.resume(Exit.succeed(value)),
      onFailure: (cause) => this.resume(Exit.failCause(cause))
    })
  }

  private resume(exit: Exit.Exit<unknown, unknown>): AnyEffect {
    while (this.done < this.steps.length) {
      const next = attempt(this.steps[this.done++] as Then, exit)
      if (next !== undefined) return this.done < this.steps.length ? this.follow(next) : next
    }
    return exit
  }
}
