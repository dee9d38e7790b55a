import * as Effect from "effect/Effect"
import type { Limiter } from "../../../src/internal/rateLimit/Limiter.ts"
import type { Link, Reply } from "../link/Link.ts"
import type { Gauge } from "./Gauge.ts"
import { type Lane, waitFor } from "./Lane.ts"
import { Queues } from "./Queues.ts"
import { type Ask, chargeLimits, requestOf } from "./script.ts"
import type { Charge, Ticket, Verdict } from "./Ticket.ts"

// One command must not hold Redis for long, nor so many be out that the last would time out behind the others.
const maxKeysInCommand = 64
const maxRunsInCommand = 1_024
const maxCommandsOut = 4

const admitted: Verdict = Effect.succeed(true)

interface Question {
  readonly lane: Lane
  readonly tickets: ReadonlyArray<Ticket>
  /** As they were when it was asked: a reload may replace the lane's. */
  readonly gauges: ReadonlyArray<Gauge>
}

type Decided = Array<readonly [Ticket, Verdict]>

const runsOf = (tickets: ReadonlyArray<Ticket>): Array<number> => {
  const runs: Array<number> = []
  for (const { cost } of tickets) {
    if (runs.at(-2) === cost) runs[runs.length - 1] = (runs.at(-1) as number) + 1
    else runs.push(cost, 1)
  }
  return runs
}

/** Gathers the calls of one turn of the event loop into a command, and hands out its answers. */
export class Rounds {
  readonly queues: Queues
  /** The call that is being resumed, with what was granted to those of its key and of any key that follow it. */
  readonly resuming: { lane: Lane | undefined; ofKey: number; ofAll: number } = { lane: undefined, ofKey: 0, ofAll: 0 }
  private readonly link: Link
  private readonly limiter: Limiter
  private readonly due: Array<Lane> = []
  private commandsOut = 0
  private scheduled = false

  constructor(link: Link, limiter: Limiter) {
    this.link = link
    this.limiter = limiter
    this.queues = new Queues(link, limiter, (lane) => this.wake(lane))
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
    if (by === "redis") lane.refunds.push(cost, at)
    else for (const gauge of this.gaugesOf(lane)) gauge.refundLocally(cost, at)
    lane.spentUntil = Number.NEGATIVE_INFINITY
    this.wake(lane)
  }

  private sendSoon(): void {
    if (this.scheduled) return
    this.scheduled = true
    this.link.soon(() => {
      this.scheduled = false
      if (!this.link.up) this.decideAlone(this.due.splice(0))
      else while (this.due.length > 0 && this.commandsOut < maxCommandsOut) this.send()
    })
  }

  private send(): void {
    const { link, queues, limiter } = this
    const now = link.now()
    const common = queues.common.gauges
    const keys = common.map((gauge) => gauge.redisKey)
    const questions: Array<Question> = []
    const asks: Array<Ask> = []
    let runsLeft = maxRunsInCommand
    for (const lane of this.due) {
      lane.due = false
      lane.asking = true
      const tickets = queues.candidates(lane, runsLeft, now)
      const runs = runsOf(tickets)
      runsLeft -= runs.length / 2
      for (const gauge of lane.gauges) keys.push(gauge.redisKey)
      questions.push({ lane, tickets, gauges: lane.gauges })
      asks.push([runs, lane.refunds])
      lane.refunds = []
      if (keys.length >= maxKeysInCommand || runsLeft === 0) break
    }
    this.due.splice(0, questions.length)

    this.commandsOut++
    link.ask(chargeLimits, keys, requestOf(limiter.limits(true), limiter.limits(false), asks), (reply) => {
      this.commandsOut--
      if (this.due.length > 0) this.sendSoon()
      if (reply) this.apply(reply, questions, common)
      else this.decideAlone(questions.map(({ lane }) => lane))
    })
  }

  private apply(reply: Reply, questions: ReadonlyArray<Question>, common: ReadonlyArray<Gauge>): void {
    const charge: Charge = { by: "redis", at: reply.redisTime }
    const granted: Array<Ticket> = []
    let line = 0
    for (const { lane, tickets, gauges } of questions) {
      const count = Number(reply.lines[line++])
      for (const gauge of gauges) gauge.note(reply.lines[line++] as string, reply)
      for (const ticket of tickets.slice(0, count)) {
        if (ticket.undecided) granted.push(this.grant(ticket, charge))
        else this.refund(ticket, charge)
      }
      if (count > 0) this.queues.common.unpark(lane)
    }
    for (const gauge of common) gauge.note(reply.lines[line++] as string, reply)
    const lanes = questions.map(({ lane }) => lane)
    this.conclude(lanes, granted, [], reply.at)
  }

  private decideAlone(lanes: ReadonlyArray<Lane>): void {
    const { link, queues } = this
    const { whenAway } = link.settings
    const now = link.now()
    const granted: Array<Ticket> = []
    const refused: Decided = []
    for (const lane of lanes) {
      lane.refunds = []
      const gauges = this.gaugesOf(lane)
      for (const ticket of whenAway === "local" ? queues.candidates(lane, Infinity, now) : lane.all()) {
        if (whenAway === "local") {
          if (waitFor(gauges, 0, ticket.cost, now) > 0) break
          for (const gauge of gauges) gauge.takeLocally(ticket.cost, now)
          queues.common.unpark(lane)
        }
        if (whenAway === "deny") {
          queues.leave(ticket)
          refused.push([ticket, this.limiter.refuse(ticket.call, "StoreUnavailable")])
        } else granted.push(this.grant(ticket, whenAway === "local" ? { by: "replica", at: now } : undefined))
      }
    }
    this.conclude(lanes, granted, refused, now)
  }

  private grant(ticket: Ticket, charge: Charge | undefined): Ticket {
    this.queues.leave(ticket)
    ticket.charge = charge
    return ticket
  }

  /** Calls resume on this stack and may call again at once, so the books are put in order first. */
  private conclude(lanes: ReadonlyArray<Lane>, granted: ReadonlyArray<Ticket>, refused: Decided, now: number): void {
    const { link, queues, resuming } = this
    for (const lane of lanes) {
      lane.due = lane.asking = false
      lane.allowance = undefined
      queues.review(lane, now, (ticket, verdict) => refused.push([ticket, verdict]))
    }
    queues.common.serve()
    if (!link.up) link.counts.localDecisions += granted.length + refused.length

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
