import { LinkedList, type ListNode } from "../../../internal/collections/LinkedList.ts"
import { Cohort, type Sample } from "./Cohort.ts"

/** An attempt that holds a permit. */
export interface Flight {
  readonly since: number
  /** Whether its latency is of the kind that the limit follows. */
  readonly sampled: boolean
  /** How many were in flight once it had been sent. */
  concurrency: number
  cohort: Cohort | undefined
  place: ListNode<Flight> | undefined
}

/** This many attempts with no reply are a silence. */
const silentRun = 4
/** A timer may fire this much early. */
const rounding = 0.01

const never = Number.POSITIVE_INFINITY

/** The attempts that count against the limit. A queue delays them all, so a slow one that others overtook is merely lost. */
export class Flights {
  /** Since when a run of attempts has had no reply. */
  silentSince: number = never
  private readonly line = new LinkedList<Flight>()
  private unanswered = 0
  private latestAnswered = Number.NEGATIVE_INFINITY

  get size(): number {
    return this.line.size
  }

  /**
   * When the oldest stops counting, or attempts that hang would take the whole limit. It must have been overtaken, unless
   * it is one of too few to start a silence.
   */
  nextExpiry(lifetime: number): number {
    const since = this.line.first?.since ?? never
    const tooFew = this.size < silentRun && this.silentSince === never
    return tooFew || since < this.latestAnswered ? since + lifetime : never
  }

  add(flight: Flight, lifetime: number): void {
    while (this.nextExpiry(lifetime) <= flight.since + rounding) this.remove(this.line.first as Flight)
    flight.place = this.line.join(flight)
    this.expectReply(++this.unanswered, flight.since)
  }

  /** Starts the clock on these attempts, if there are enough of them. Any reply stops it. */
  expectReply(attempts: number, now: number): void {
    if (attempts >= silentRun) this.silentSince = Math.min(this.silentSince, now)
  }

  /** Returns whether it says how long the dependency takes now. One that is `late` and was overtaken does not. */
  end(flight: Flight, sample: Sample, late: boolean): boolean {
    const lost = flight.since < this.latestAnswered && (late || sample === "timeout")
    this.remove(flight)
    if (sample !== "timeout") this.endSilence()
    if (sample === "success") this.latestAnswered = Math.max(this.latestAnswered, flight.since)
    return flight.sampled && !lost && (sample === "success" || sample === "timeout")
  }

  endSilence(): void {
    this.unanswered = 0
    this.silentSince = never
  }

  toCohort(): Cohort {
    const cohort = new Cohort()
    for (const flight of this.line.toArray()) if (flight.sampled) flight.cohort = cohort.join(flight.since)
    return cohort
  }

  private remove(flight: Flight): void {
    if (flight.place) this.line.leave(flight.place)
    flight.place = undefined
  }
}
