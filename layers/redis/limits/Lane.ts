import { KeyedState } from "../../../src/internal/collections/KeyTable.ts"
import { Line, type Place } from "../../../src/internal/collections/Line.ts"
import type { Timer } from "../../../src/internal/time/Timers.ts"
import type { Gauge } from "./Gauge.ts"
import type { Ticket } from "./Ticket.ts"

export const waitFor = (gauges: ReadonlyArray<Gauge>, ahead: number, cost: number, now: number): number =>
  gauges.reduce((longest, gauge) => Math.max(longest, gauge.waitFor(ahead, cost, now)), 0)

export const roomIn = (gauges: ReadonlyArray<Gauge>, now: number): number =>
  gauges.reduce((least, gauge) => Math.min(least, gauge.available(now)), Number.POSITIVE_INFINITY)

const longestPauseMillis = 100

/**
 * When the first waiter should ask again. Every replica that has one races for the same room, so at a high rate a
 * large fleet would flood Redis. One that keeps losing therefore sits out more and more races, for up to 100 ms.
 */
export const pacedWait = (gauges: ReadonlyArray<Gauge>, first: Ticket, racesLost: number, now: number): number => {
  let wait = waitFor(gauges, 0, first.cost, now)
  for (let lost = 1; lost < Math.min(racesLost, 20) && wait > 0; lost++) {
    const later = waitFor(gauges, first.cost * (2 ** lost - 1), first.cost, now)
    if (later > longestPauseMillis || now + later > first.until) break
    wait = later
  }
  return wait
}

/** One key's limits and calls. It has at most one question out to Redis, which all of its calls share. */
export class Lane extends KeyedState {
  gauges: ReadonlyArray<Gauge>
  /** Calls that found no room and may wait for it, in order. */
  readonly waiting: Line<Ticket> = new Line()
  waitingCost = 0
  /** Calls that have had no answer yet. They come after those that wait. */
  readonly arrivals: Line<Ticket> = new Line()
  /** Pairs of cost and time, to go with the next question. */
  refunds: Array<number> | undefined = undefined
  /** What to do once the next answer is in. */
  afterAnswer: Array<() => void> | undefined = undefined
  /** Whether it has a question to ask, and whether it has one out. */
  due = false
  asking = false
  /** Until when Redis's last refusal is recent enough to refuse others by. */
  spentUntil: number | undefined = undefined
  timer: Timer | undefined = undefined
  /** How often that timer has fired since a call was last admitted. */
  racesLost = 0
  /** Its place among the keys that wait for the common limits, and what its first call costs. */
  parked: { readonly place: Place<Lane>; readonly cost: number } | undefined = undefined
  /** How much of the common limits it may ask for, once its turn has come. */
  allowance: number | undefined = undefined

  constructor(key: string | undefined, gauges: ReadonlyArray<Gauge>) {
    super(key)
    this.gauges = gauges
  }

  get first(): Ticket | undefined {
    return this.waiting.first ?? this.arrivals.first
  }

  all(): Array<Ticket> {
    return [...this.waiting.toArray(), ...this.arrivals.toArray()]
  }

  keepUntil(): number {
    return this.gauges.reduce((until, gauge) => Math.max(until, gauge.keepUntil()), 0)
  }

  /** Calls that were charged together are refunded together. */
  addRefund(cost: number, chargedAt: number): void {
    this.refunds ??= []
    const earlier = this.refunds.at(-1) === chargedAt ? this.refunds.splice(-2)[0] : undefined
    this.refunds.push(cost + (earlier ?? 0), chargedAt)
  }

  /** Takes the first few. */
  takeRefunds(count: number): ReadonlyArray<number> {
    const taken = this.refunds?.splice(0, 2 * count) ?? []
    if (this.refunds?.length === 0) this.refunds = undefined
    return taken
  }

  onAnswer(action: () => void): void {
    this.afterAnswer ??= []
    this.afterAnswer.push(action)
  }
}
