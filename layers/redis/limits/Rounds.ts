import * as Effect from "effect/Effect"
import type { Limiter } from "../../../src/patterns/rateLimit/Limiter.ts"
import type { Moment, Reply, SharedStore } from "../store/SharedStore.ts"
import type { Gauge } from "./Gauge.ts"
import { type Lane, waitFor } from "./Lane.ts"
import { Queues } from "./Queues.ts"
import { chargeLimits, endOfKey, type Refunds, requestOf } from "./script.ts"
import type { Charge, Ticket, Verdict } from "./Ticket.ts"

// One command must not hold Redis for long, nor so many be out that the last would time out behind the others.
const maxKeysInCommand = 128
const maxRunsInCommand = 1_024
const maxRefundsInAsk = 8
const maxCommandsOut = 4

/** More keys than this go in two commands, so that Redis works on one while this process reads the other's answer. */
const worthSplitting = 64

const admitted: Verdict = Effect.undefined

interface Question {
  readonly lane: Lane
  readonly tickets: ReadonlyArray<Ticket>
  /** As they were when it was asked: a reload may replace the lane's. */
  readonly gauges: ReadonlyArray<Gauge>
}

type Decided = Array<readonly [Ticket, Verdict]>

const laneOf = ({ lane }: Question): Lane => lane

/** Returns how many runs it took. */
const appendRuns = (runs: Array<number>, tickets: ReadonlyArray<Ticket>): number => {
  const start = runs.length
  let previous: number | undefined
  for (const { cost } of tickets) {
    if (cost === previous) runs[runs.length - 1] = (runs[runs.length - 1] as number) + 1
    else runs.push(cost, 1)
    previous = cost
  }
  return (runs.push(endOfKey) - 1 - start) / 2
}

/** Gathers the calls of one turn of the event loop into a command, and hands out its answers. */
export class Rounds {
  readonly queues: Queues
  /** The call that is being resumed, with what was granted to those of its key and of any key that follow it. */
  readonly resuming: { lane: Lane | undefined; ofKey: number; ofAll: number } = { lane: undefined, ofKey: 0, ofAll: 0 }
  private readonly store: SharedStore
  private readonly limiter: Limiter
  private readonly due: Array<Lane> = []
  private commandsOut = 0
  private scheduled = false
  /** Whether the last command was for a single call, and whether an answer is being handed out. */
  private quiet = false
  private answering = false

  constructor(store: SharedStore, limiter: Limiter) {
    this.store = store
    this.limiter = limiter
    this.queues = new Queues(store, limiter, (lane) => this.wake(lane))
  }

  /** Has the lane ask soon. One that is asking already decides what to do next when its answer comes. */
  wake(lane: Lane): void {
    if (lane.due || lane.asking) return
    lane.due = true
    this.due.push(lane)
    this.sendSoon()
  }

  /** For a call that was charged and never started. */
  refund({ lane, cost }: Ticket, { by, at }: Charge): void {
    if (by === "redis") lane.addRefund(cost, at)
    else for (const gauge of this.gaugesOf(lane)) gauge.refundLocally(cost, at)
    lane.spentUntil = undefined
    this.wake(lane)
  }

  private sendSoon(): void {
    if (this.scheduled) return
    this.scheduled = true
    // A turn of the event loop gathers calls. It is lost time where they come singly, or an answer has gathered them.
    // Without Redis it is always taken, or a loop of calls would never let Redis come back.
    if (this.store.up && (this.answering || (this.quiet && this.commandsOut === 0))) queueMicrotask(this.flush)
    else this.store.soon(this.flush)
  }

  private readonly flush = (): void => {
    this.scheduled = false
    if (!this.store.up) this.decideAlone(this.due.splice(0))
    else if (this.due.length > 0 && this.commandsOut < maxCommandsOut) this.send()
  }

  private send(): void {
    const { store, queues, limiter } = this
    const now = store.now()
    const common = queues.common.gauges
    const keys = common.map((gauge) => gauge.redisKey)
    const questions: Array<Question> = []
    const runs: Array<number> = []
    const refunds: Refunds = []
    let runsLeft = maxRunsInCommand
    const lanes = this.commandsOut === 0 && this.due.length > worthSplitting ? this.due.length / 2 : this.due.length
    for (const lane of this.due) {
      lane.due = false
      lane.asking = true
      const tickets = queues.candidates(lane, runsLeft, now)
      runsLeft -= appendRuns(runs, tickets)
      for (const gauge of lane.gauges) keys.push(gauge.redisKey)
      questions.push({ lane, tickets, gauges: lane.gauges })
      if (lane.refunds) refunds.push([questions.length, lane.takeRefunds(maxRefundsInAsk)])
      if (questions.length >= lanes || keys.length >= maxKeysInCommand || runsLeft === 0) break
    }
    this.due.splice(0, questions.length)

    this.quiet = questions.length === 1 && (questions[0] as Question).tickets.length <= 1
    this.commandsOut++
    store.runScript(
      chargeLimits,
      keys,
      requestOf(limiter.limits(true), limiter.limits(false), runs, refunds),
      (reply) => {
        this.commandsOut--
        this.answering = true
        if (this.due.length > 0) this.sendSoon()
        if (reply) this.apply(reply, questions, common)
        else this.decideAlone(questions.map(laneOf))
        this.answering = false
      }
    )
    // The rest go in the next turn: Redis answers commands that arrive together only when it has run them all.
    if (this.due.length > 0) this.sendSoon()
  }

  private apply(
    { lines, redisTime, at }: Reply,
    questions: ReadonlyArray<Question>,
    common: ReadonlyArray<Gauge>
  ): void {
    const read: Moment = { redisTime, at }
    const charge: Charge = { by: "redis", at: redisTime }
    const granted: Array<Ticket> = []
    let line = 0
    let shortfall = questions.reduce((values, { gauges }) => values + gauges.length, common.length)
    for (const gauge of common) gauge.note(lines[line++] as string, read)
    let place = 0
    for (const { tickets, gauges } of questions) {
      const isShort = Number(lines[shortfall]) === ++place
      const count = isShort ? Number(lines[shortfall + 1]) : tickets.length
      if (isShort) shortfall += 2
      for (const gauge of gauges) gauge.note(lines[line++] as string, read)
      for (let index = 0; index < count; index++) {
        const ticket = tickets[index] as Ticket
        if (ticket.undecided) granted.push(this.grant(ticket, charge))
        else this.refund(ticket, charge)
      }
    }
    this.conclude(questions.map(laneOf), granted, [], at)
  }

  private decideAlone(lanes: ReadonlyArray<Lane>): void {
    const { store, queues, limiter } = this
    const { whenAway } = store.settings
    const now = store.now()
    const granted: Array<Ticket> = []
    const refused: Decided = []
    for (const lane of lanes) {
      // They would be out of date by the time that Redis is back.
      lane.refunds = undefined
      if (whenAway === "local") this.chargeLocally(lane, now, granted)
      else if (whenAway === "allow") for (const ticket of lane.all()) granted.push(this.grant(ticket, undefined))
      else {
        for (const ticket of lane.all()) {
          queues.leave(ticket)
          refused.push([ticket, limiter.refuse(ticket.call, "StoreUnavailable")])
        }
      }
    }
    this.conclude(lanes, granted, refused, now)
  }

  private chargeLocally(lane: Lane, now: number, granted: Array<Ticket>): void {
    const gauges = this.gaugesOf(lane)
    for (const ticket of this.queues.candidates(lane, Number.POSITIVE_INFINITY, now)) {
      if (waitFor(gauges, 0, ticket.cost, now) > 0) return
      for (const gauge of gauges) gauge.takeLocally(ticket.cost, now)
      granted.push(this.grant(ticket, { by: "replica", at: now }))
    }
  }

  private grant(ticket: Ticket, charge: Charge | undefined): Ticket {
    this.queues.admit(ticket)
    ticket.charge = charge
    return ticket
  }

  /** Calls resume on this stack and may call again at once, so the books are put in order first. */
  private conclude(lanes: ReadonlyArray<Lane>, granted: ReadonlyArray<Ticket>, refused: Decided, now: number): void {
    const { store, queues, resuming } = this
    const refuse = (ticket: Ticket, verdict: Verdict): void => void refused.push([ticket, verdict])
    for (const lane of lanes) {
      lane.due = lane.asking = false
      lane.allowance = undefined
      queues.review(lane, now, refuse)
    }
    queues.common.serve()
    if (!store.up) store.counts.localDecisions += granted.length + refused.length

    resuming.ofAll = granted.reduce((sum, { cost }) => sum + cost, 0)
    for (const [index, ticket] of granted.entries()) {
      if (ticket.lane !== resuming.lane) {
        resuming.lane = ticket.lane
        resuming.ofKey = 0
        for (let i = index; granted[i]?.lane === ticket.lane; i++) resuming.ofKey += (granted[i] as Ticket).cost
      }
      resuming.ofKey -= ticket.cost
      resuming.ofAll -= ticket.cost
      ticket.resume(admitted)
    }
    resuming.lane = undefined
    for (const [ticket, verdict] of refused) ticket.resume(verdict)
    for (const lane of lanes) {
      const actions = lane.afterAnswer
      lane.afterAnswer = undefined
      if (actions) for (const action of actions) action()
    }
  }

  private gaugesOf(lane: Lane): ReadonlyArray<Gauge> {
    return [...lane.gauges, ...this.queues.common.gauges]
  }
}
