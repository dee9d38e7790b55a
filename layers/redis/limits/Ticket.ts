import * as Effect from "effect/Effect"
import type { Call, Guard, Refusal } from "../../../src/extend/Pattern.ts"
import type { Line, Place } from "../../../src/internal/collections/Line.ts"
import type { Timer } from "../../../src/internal/time/Timers.ts"
import type { Lane } from "./Lane.ts"

/** Who charged a call, and when on their clock. */
export interface Charge {
  readonly by: "redis" | "replica"
  readonly at: number
}

export type Verdict = Refusal | Effect.Effect<Guard | undefined>

/** A call from when it reaches a shared limiter until it is admitted, refused or interrupted. */
export class Ticket {
  readonly call: Call
  readonly lane: Lane
  readonly cost: number
  line: Line<Ticket> | undefined = undefined
  place: Place<Ticket> | undefined = undefined
  charge: Charge | undefined = undefined
  /** When its wait must end, once it is waiting. */
  until = Number.POSITIVE_INFINITY
  timer: Timer | undefined = undefined
  private verdict: Verdict | undefined = undefined
  private wake: ((verdict: Verdict) => void) | undefined = undefined

  constructor(call: Call, lane: Lane, cost: number) {
    this.call = call
    this.lane = lane
    this.cost = cost
  }

  get undecided(): boolean {
    return this.line !== undefined
  }

  get next(): Ticket | undefined {
    return this.place?.next?.value ?? (this.line === this.lane.waiting ? this.lane.arrivals.first : undefined)
  }

  /** Goes to the end of one of its lane's lines, or leaves them. */
  moveTo(line: Line<Ticket> | undefined): void {
    const { lane } = this
    if (this.place) this.line?.leave(this.place)
    if (this.line === lane.waiting) lane.waitingCost = lane.waiting.size === 0 ? 0 : lane.waitingCost - this.cost
    this.line = line
    this.place = line?.join(this)
    if (line === lane.waiting) lane.waitingCost += this.cost
  }

  /** Blocks, interruptibly. A `Deferred` would cost as much as all the rest of a decision. */
  awaitVerdict(): Effect.Effect<Refusal | Guard | undefined> {
    return Effect.callback<Refusal | Guard | undefined>((resume) => {
      this.wake = (verdict) => resume(Effect.isEffect(verdict) ? verdict : Effect.succeed(verdict))
      if (this.verdict) this.wake(this.verdict)
    })
  }

  /** The call resumes at once, on this stack. */
  resume(verdict: Verdict): void {
    this.verdict = verdict
    this.wake?.(verdict)
  }
}
