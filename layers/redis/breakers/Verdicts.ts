import * as Duration from "effect/Duration"
import { constVoid } from "effect/Function"
import type { Transition } from "../../../src/Events.ts"
import type { Breaker } from "../../../src/internal/breaker/Breaker.ts"
import type { Circuit } from "../../../src/internal/breaker/Circuit.ts"
import * as Machine from "../../../src/internal/breaker/machine.ts"
import { openWaits } from "../../../src/internal/breaker/openWaits.ts"
import { type Board, everyKey, type Key, type News, type Target } from "./Board.ts"
import { keptFor, maxCircuits, type Operation, type Tally, type Verdict } from "./script.ts"

/** An opening by the fleet, which this replica follows. */
export interface Outage {
  readonly key: Key
  readonly verdict: Verdict
  /** On this replica's clock. */
  readonly forgetAt: number
  /** How many of this replica's calls are asking for a probe slot. */
  asking: number
}

/** Keeps spans that stand for "never" within what Redis can count. */
const storable = (millis: number): number => Math.ceil(Math.min(millis, Duration.toMillis("365 days")))

/** By then any schedule has reached its cap. */
const maxRounds = 64

/** Tells the fleet what this replica's breaker has concluded, and has the breaker follow what the fleet has. */
export class Verdicts {
  readonly outages: Map<Key, Outage> = new Map()
  private readonly breaker: Breaker
  private readonly board: Board
  private readonly replica: string
  /** Keys whose last change Redis has not heard of. */
  private readonly untold = new Set<Key>()

  constructor(breaker: Breaker, board: Board, replica: string) {
    this.breaker = breaker
    this.board = board
    this.replica = replica
  }

  onTransition({ key, reason }: Transition): void {
    if (reason !== "Shared" && reason !== "Manual" && reason !== "WaitOver") this.tell(key)
  }

  catchUp(): void {
    const now = this.board.link.now()
    for (const { key, forgetAt } of this.outages.values()) if (forgetAt < now) this.outages.delete(key)
    for (const key of [...this.untold]) this.tell(key)
  }

  /** An order has replaced whatever was concluded. */
  forget(target: Target): void {
    for (const keys of [this.outages, this.untold]) {
      if (target === everyKey) keys.clear()
      else keys.delete(target)
    }
  }

  hear(news: News, overruled: (key: Key) => boolean): void {
    for (const [key, { verdict }] of news.records) {
      if (verdict && verdict.id !== this.outages.get(key)?.verdict.id && !overruled(key))
        this.follow(key, verdict, news)
    }
    if (!news.complete) return
    for (const key of this.outages.keys()) if (!news.records.get(key)?.verdict) this.outages.delete(key)
  }

  /** Lets the breaker's own rules judge the probes of the whole fleet. */
  judge(outage: Outage, tally: Tally): void {
    const state = Machine.halfOpen()
    Object.assign(state.window, tally)
    const reason = Machine.verdict(state, this.breaker.settings)
    if (reason !== undefined) this.board.post(outage.key, this.conclusion(outage, reason === "ProbesPassed"), constVoid)
  }

  /** For when Redis no longer has the verdict, and has no other in its place. */
  drop(outage: Outage): void {
    if (this.outages.get(outage.key) === outage) this.outages.delete(outage.key)
  }

  /** The key's own circuit, and not the one that keys share when the table is full. */
  circuitOf(key: Key): Circuit | undefined {
    return this.breaker.circuits.peek(key)
  }

  private follow(key: Key, verdict: Verdict, { now, fiber }: News): void {
    const { breaker, board, outages } = this
    const wasOut = outages.delete(key)
    if (verdict.openUntil === undefined) {
      const circuit = this.circuitOf(key)
      const tripped = circuit?.state._tag === "Open" || circuit?.state._tag === "HalfOpen"
      if (wasOut && tripped) circuit.enter("Closed", "Shared")
      return
    }
    const circuit = breaker.circuits.acquire(key, board.link)
    if (circuit === undefined) return
    const { _tag } = circuit.state
    if (_tag === "Closed" || _tag === "Open" || _tag === "HalfOpen") {
      const wait = Math.max(0, verdict.openUntil - now)
      outages.set(key, { key, verdict, forgetAt: board.link.now() + wait + keptFor.verdict, asking: 0 })
      this.untold.delete(key)
      circuit.open("Shared", fiber.context, undefined, wait)
    }
    breaker.circuits.release(circuit)
  }

  private tell(key: Key): void {
    const { board, replica, outages, untold } = this
    const state = this.circuitOf(key)?.state
    const outage = outages.get(key)
    if (state?._tag === "HalfOpen") return
    untold.delete(key)
    const openFor = state?._tag === "Open" ? storable(Math.max(0, state.until - board.link.now())) : 0
    const operation: Operation = outage
      ? this.conclusion(outage, state?._tag !== "Open")
      : { op: "vote", replica, openFor, quorum: board.link.settings.quorum }
    board.post(key, operation, (answer) => {
      if (answer === undefined && untold.size < maxCircuits) untold.add(key)
      if (answer?.result !== "stale" || !outage) return
      // If Redis has lost the verdict, this is a first opening again.
      this.drop(outage)
      if (!outages.has(key)) this.tell(key)
    })
  }

  private conclusion({ verdict }: Outage, recovered: boolean): Operation {
    return { op: "conclude", id: verdict.id, openFor: recovered ? undefined : this.waitOfRound(verdict.round + 1) }
  }

  /** The schedule goes on from round to round, whichever replica ends each. */
  private waitOfRound(round: number): number {
    const { link } = this.board
    const next = openWaits(this.breaker.settings.openFor.schedule)
    let wait = 0
    for (let step = 0; step <= Math.min(round, maxRounds); step++)
      wait = next(link.context, link.toRedisTime(link.now()))
    return storable(wait)
  }
}
