import * as Effect from "effect/Effect"
import type { RateLimited } from "../../../src/Errors.ts"
import type { Call } from "../../../src/extend/Pattern.ts"
import { makeTimer } from "../../../src/internal/time/Timers.ts"
import type { Limiter } from "../../../src/patterns/rateLimit/Limiter.ts"
import { mainLimit } from "../../../src/patterns/rateLimit/options.ts"
import type { SharedStore } from "../store/SharedStore.ts"
import { Common, turnDepth } from "./Common.ts"
import { type Lane, pacedWait, roomIn, waitFor } from "./Lane.ts"
import type { Ticket, Verdict } from "./Ticket.ts"

const rounding = 1e-6
/** A limit that Redis has just called spent is taken for spent, so a flood of refusals costs Redis next to nothing. */
const refusalHoldsMillis = 100

/**
 * Who waits, who is refused and when to ask again, by the same rules as in one process. Nothing is reserved in Redis:
 * a waiter is charged when its turn comes, so one that leaves, or whose process dies, costs the fleet nothing.
 */
export class Queues {
  readonly common: Common
  /** How many calls are undecided, waiting or not. */
  size = 0
  private readonly store: SharedStore
  private readonly limiter: Limiter
  private readonly wake: (lane: Lane) => void

  constructor(store: SharedStore, limiter: Limiter, wake: (lane: Lane) => void) {
    this.store = store
    this.limiter = limiter
    this.wake = wake
    this.common = new Common(store, wake)
  }

  /** The refusal of a call that need not be put to Redis. */
  refuseAtOnce(lane: Lane, call: Call, cost: number): Verdict | undefined {
    if (lane.spentUntil === undefined || !this.store.up) return undefined
    const now = this.store.now()
    return now < lane.spentUntil ? this.turnAway(lane, call, cost, this.waitFor(lane, cost, now), now) : undefined
  }

  enter(ticket: Ticket): void {
    const { call, lane } = ticket
    this.size++
    ticket.moveTo(lane.arrivals)
    this.wake(lane)
    // Whoever set an inherited deadline may leave it to the policy to enforce.
    if (call.policy.timed && call.deadline < Number.POSITIVE_INFINITY) {
      this.setTimer(ticket, call.deadline - call.now(), () => this.dismiss(ticket, call.refuseLate()))
    }
  }

  leave(ticket: Ticket): void {
    this.size--
    ticket.moveTo(undefined)
    if (ticket.timer) this.store.timers.cancel(ticket.timer)
  }

  /** Its key goes to the back of the line for the common limits. */
  admit(ticket: Ticket): void {
    this.leave(ticket)
    this.common.unpark(ticket.lane)
    this.common.racesLost = ticket.lane.racesLost = 0
  }

  /** Takes a call out between answers, and lets those behind it move up. */
  dismiss(ticket: Ticket, verdict: Verdict): void {
    if (!ticket.undecided) return
    const { lane } = ticket
    this.leave(ticket)
    if (!lane.asking) this.schedule(lane, this.store.now())
    this.common.serve()
    ticket.resume(verdict)
  }

  /** The calls to ask for, in order. Those that wait are asked for only as far as there seems to be room. */
  candidates(lane: Lane, maxRuns: number, now: number): Array<Ticket> {
    const waiting = lane.waiting.size > 0
    const room = waiting ? Math.min(roomIn(lane.gauges, now), roomIn(this.common.gauges, now)) : Infinity
    const allowance = this.common.allowanceFor(lane, now)
    const tickets: Array<Ticket> = []
    let total = 0
    let runs = 0
    for (let ticket = lane.first; ticket; ticket = ticket.next) {
      total += ticket.cost
      if (total > allowance + rounding || (tickets.length > 0 && total > room + rounding)) break
      if (ticket.cost !== tickets.at(-1)?.cost && ++runs > maxRuns) break
      tickets.push(ticket)
    }
    return tickets
  }

  /** After an answer: the calls that it did not admit wait, or are passed to `refuse`. */
  review(lane: Lane, now: number, refuse: (ticket: Ticket, verdict: Verdict) => void): void {
    // Other replicas may have taken the room that the first in line was counting on.
    for (let ticket = lane.waiting.first; ticket; ticket = lane.waiting.first) {
      const wait = Math.max(waitFor(lane.gauges, 0, ticket.cost, now), waitFor(this.common.gauges, 0, ticket.cost, now))
      if (wait === 0 || now + wait <= ticket.until + rounding) break
      this.leave(ticket)
      refuse(ticket, this.refuseSpent(lane, ticket.call, ticket.cost, now))
    }
    for (let ticket = lane.arrivals.first; ticket; ticket = lane.arrivals.first) {
      const wait = this.waitFor(lane, ticket.cost, now)
      if (wait === 0) break
      if (this.store.up) lane.spentUntil = now + refusalHoldsMillis
      const refusal = this.turnAway(lane, ticket.call, ticket.cost, wait, now)
      if (refusal === undefined) this.startWaiting(ticket, now)
      else {
        this.leave(ticket)
        refuse(ticket, refusal)
      }
    }
    this.schedule(lane, now)
  }

  /** Arranges the lane's next question: now, when its own limits have room, or on its turn at the common ones. */
  private schedule(lane: Lane, now: number): void {
    const { common, store } = this
    const first = lane.waiting.first
    const wait = first ? pacedWait(lane.gauges, first, lane.racesLost, now) : 0
    const needsTurn = first && wait === 0 && (common.contended || waitFor(common.gauges, 0, first.cost, now) > 0)
    if (needsTurn) common.park(lane, first.cost)
    else common.unpark(lane)
    if (wait > 0) {
      lane.timer ??= makeTimer(() => {
        lane.racesLost++
        this.wake(lane)
      })
    }
    if (lane.timer) store.timers.set(lane.timer, wait > 0 ? now + wait : Number.POSITIVE_INFINITY, now, turnDepth)
    const ready = lane.arrivals.size > 0 || (first !== undefined && wait === 0 && !needsTurn)
    if (ready || lane.refunds) this.wake(lane)
  }

  private waitFor(lane: Lane, cost: number, now: number): number {
    const { common } = this
    return Math.max(
      waitFor(lane.gauges, lane.waitingCost, cost, now),
      waitFor(common.gauges, common.aheadOf(lane), cost, now)
    )
  }

  private turnAway(lane: Lane, call: Call, cost: number, wait: number, now: number): Verdict | undefined {
    const { maxWait, maxQueue } = this.limiter.settings
    if (wait === 0) return undefined
    const tooLong = call.speculative || wait > maxWait + rounding || wait >= call.remaining()
    if (tooLong) return this.refuseSpent(lane, call, cost, now)
    if (lane.waiting.size >= maxQueue) return this.refuseSpent(lane, call, cost, now, "QueueFull")
    return this.limiter.self.policy.closed || call.policy.closed ? Effect.interrupt : undefined
  }

  /** Names the limit that would keep the call waiting longest. */
  private refuseSpent(lane: Lane, call: Call, cost: number, now: number, reason?: RateLimited["reason"]): Verdict {
    let longest = 0
    let limit = mainLimit
    for (const gauge of [...lane.gauges, ...this.common.gauges]) {
      const wait = gauge.waitFor(gauge.settings.acrossKeys ? this.common.aheadOf(lane) : lane.waitingCost, cost, now)
      if (wait <= longest) continue
      longest = wait
      limit = gauge.settings.name
    }
    return this.limiter.refuse(call, reason ?? "Spent", longest, limit)
  }

  private startWaiting(ticket: Ticket, now: number): void {
    const { call, lane, cost } = ticket
    const { maxWait } = this.limiter.settings
    const patience = Math.min(maxWait, call.deadline - call.now())
    const refuse = (): void => {
      if (!ticket.undecided) return
      // Its own cost is not ahead of it.
      ticket.moveTo(lane.arrivals)
      this.dismiss(ticket, this.refuseSpent(lane, call, cost, this.store.now()))
    }
    ticket.moveTo(lane.waiting)
    ticket.until = now + patience
    // A round trip is not waiting: an answer that is on its way at `maxWait` is heard first.
    this.setTimer(ticket, patience, () =>
      patience === maxWait && (lane.due || lane.asking) ? lane.onAnswer(refuse) : refuse()
    )
  }

  private setTimer(ticket: Ticket, millis: number, fire: () => void): void {
    const { timers } = this.store
    const now = this.store.now()
    if (ticket.timer) timers.cancel(ticket.timer)
    ticket.timer = makeTimer(fire)
    timers.set(ticket.timer, now + millis, now, ticket.call.depth + 1)
  }
}
