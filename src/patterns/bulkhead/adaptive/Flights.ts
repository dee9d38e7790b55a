import { LinkedList, type ListNode } from "../../../internal/collections/LinkedList.ts"
import { Cohort, type Sample } from "./Cohort.ts"

/** An attempt that holds a permit. */
export interface Flight {
  readonly since: number
  /** Whether its latency is of the kind that the limit follows. */
  readonly sampled: boolean
  cohort: Cohort | undefined
  place: ListNode<Flight> | undefined
}

/** This many attempts with no prompt answer are a sign, and more where attempts are often lost anyway. */
const suspiciousRun = 2.8
const lossMemory = 20
/** Once this share are being lost, so is any timeout that was overtaken. */
const often = 0.15
const rounding = 0.01

/** The attempts that count against the limit. A queue delays them all, so one that others overtake is merely lost. */
export class Flights {
  /** The mean number in flight. */
  usual = 0
  /** Since when a suspicious run of attempts has had no prompt answer. */
  unansweredSince: number = Number.POSITIVE_INFINITY
  private readonly line = new LinkedList<Flight>()
  private unanswered = 0
  /** When the latest attempt that has had a prompt answer was sent. */
  private promptSentAt = Number.NEGATIVE_INFINITY
  private lostShare = 0

  get size(): number {
    return this.line.size
  }

  get oftenLost(): boolean {
    return this.lostShare > often
  }

  get oldestSince(): number {
    return this.line.first?.since ?? Number.NEGATIVE_INFINITY
  }

  /** As sending stops, the slowest answers come last, and that is no rise in latency. */
  get falling(): boolean {
    return this.size < 0.9 * this.usual
  }

  /** `usual` spans about two round trips, unless traffic is only starting. */
  average(starting: boolean): void {
    this.usual += (this.size - this.usual) / (starting ? 1 : 4 + 2 * Math.min(this.usual, this.size))
  }

  /** Those sent by `expired` stop counting, or attempts that hang would take the whole limit. */
  add(flight: Flight, expired: number): void {
    for (let old = this.line.first; old && old.since <= expired + rounding; old = this.line.first) this.remove(old)
    flight.place = this.line.join(flight)
    this.suspect(++this.unanswered, flight.since)
  }

  /** Starts the clock on these attempts, if there are enough of them. A prompt answer stops it. */
  suspect(attempts: number, now: number): void {
    if (this.unansweredSince <= now || attempts < suspiciousRun) return
    if (attempts >= suspiciousRun / Math.max(0.1, 1 - this.lostShare) ** 1.7) this.unansweredSince = now
  }

  /** Returns whether it was lost: `veryLate`, though a later attempt was prompt. */
  end(flight: Flight, sample: Sample, prompt: boolean, veryLate: boolean): boolean {
    const overtaken = flight.since < this.promptSentAt
    this.remove(flight)
    if (prompt) {
      this.promptSentAt = Math.max(this.promptSentAt, flight.since)
      this.clearSuspicion()
    }
    const lost = overtaken && (veryLate || (sample === "timeout" && this.oftenLost))
    if (sample === "success" || sample === "timeout") this.lostShare += (Number(lost) - this.lostShare) / lossMemory
    else if (!overtaken && this.unanswered > 0 && --this.unanswered < suspiciousRun) {
      this.unansweredSince = Number.POSITIVE_INFINITY
    }
    return lost
  }

  clearSuspicion(): void {
    this.unanswered = 0
    this.unansweredSince = Number.POSITIVE_INFINITY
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
