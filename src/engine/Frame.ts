// A policy's stages, and the record of those that a call has entered.
import type {
  AnyEffect,
  AnyExit,
  Call,
  Driver,
  Guard,
  Next,
  Permit,
  RunningPolicy,
  RunOptions
} from "../extend/contract.ts"
import type { Reading } from "../Outcome.ts"

/** A guard, or a driver with the way on from it. */
export interface Stage {
  /** Read on each call, since a Layer may wrap the guard while it is in use. */
  readonly holder: { readonly guard: Guard | undefined }
  readonly driver: Driver | undefined
  readonly next: Next
}

export interface AttemptCounts {
  /** Attempts that ended with a value, and with a failure of their own. */
  successful: number
  failed: number
  timedOut: number
  /** Calls whose deadline passed, during an attempt or before one. */
  deadlineExceeded: number
}

/** What a call needs of the policy that it runs under. */
export interface Pipeline extends RunningPolicy {
  /** Outermost first. */
  readonly stages: ReadonlyArray<Stage>
  readonly counts: AttemptCounts
  /** Notes a new call, and gives the end of one that cannot enter at all. */
  refuseAtOnce(options: RunOptions): AnyEffect | undefined
  read(call: Call, exit: AnyExit): Reading
}

/**
 * A stage that a call has entered: a guard's permit, or a driver that waits to see the result. The engine keeps these
 * itself, since a frame on the fiber's stack for each would cost as much as all of the patterns' logic.
 *
 * It is a class, not a literal: with many calls in flight V8 allocates literals straight into the old generation, where
 * a dead one keeps its whole call from being collected young.
 */
export class Frame {
  readonly outer: Frame | undefined
  readonly permit: Permit | undefined
  readonly stage: Stage | undefined
  /** The key that the call had here. */
  readonly key: string | undefined

  constructor(outer: Frame | undefined, permit: Permit | undefined, stage: Stage | undefined, key: string | undefined) {
    this.outer = outer
    this.permit = permit
    this.stage = stage
    this.key = key
  }
}

/** A permit for a key that a driver chose has no say: the next attempt may go elsewhere. */
export const allowsAnother = (innermost: Frame | undefined, call: Call): boolean => {
  for (let frame = innermost; frame; frame = frame.outer) {
    if (frame.key === call.options.key && frame.permit?.allowsAnother?.(call) === false) return false
  }
  return true
}

export const showsHang = (innermost: Frame | undefined, call: Call, elapsed: number): boolean => {
  for (let frame = innermost; frame; frame = frame.outer) if (frame.permit?.showsHang?.(call, elapsed)) return true
  return false
}
