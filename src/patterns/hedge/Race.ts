import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Call, Guard, Next, Permit, Result, Timer } from "../../extend/Pattern.ts"
import { budget } from "../budget/index.ts"
import type { HedgeCounts, Hedged } from "./events.ts"
import type { History } from "./History.ts"
import type { HedgeSettings } from "./options.ts"

/** One attempt of a race, on a fiber of its own. As a permit it learns of its result even when it is interrupted. */
class Runner implements Guard, Permit {
  fiber: Fiber.Fiber<Result> | undefined = undefined
  startedAt: number | undefined = undefined
  result: Result | undefined = undefined

  enter(): Permit {
    return this
  }

  start(attempt: Call): void {
    this.startedAt ??= attempt.now()
  }

  observe(result: Result): void {
    this.result = result
  }
}

/** An attempt and its hedges. The first success wins. A failure wins only when nothing else is running. */
export class Race implements Timer {
  at = 0
  order = 0
  index = -1
  place: Timer["place"] = undefined
  private readonly settings: HedgeSettings
  private readonly counts: HedgeCounts
  private readonly history: History
  private readonly call: Call
  private readonly next: Next
  private readonly delay: number
  private readonly runners: Array<Runner> = []
  private readonly decided = Deferred.makeUnsafe<Result>()
  private running = 0
  private winner: Runner | undefined = undefined
  private over = false

  constructor(settings: HedgeSettings, counts: HedgeCounts, history: History, call: Call, next: Next, delay: number) {
    this.settings = settings
    this.counts = counts
    this.history = history
    this.call = call
    this.next = next
    this.delay = delay
  }

  /** Starts the first attempt now. `finish` must follow. */
  start(): Effect.Effect<Result> {
    this.history.calls++
    this.launch()
    return Deferred.await(this.decided)
  }

  /** Stops the losers, and waits for their finalizers. */
  finish(): Effect.Effect<void> | undefined {
    const { call, runners, history } = this
    this.over = true
    call.timers.cancel(this)
    history.settle(this.winner === undefined || this.winner === runners[0] ? runners.length - 1 : 0)
    history.calls--
    return this.running === 0 ? undefined : Fiber.interruptAll(runners.flatMap(({ fiber }) => fiber ?? []))
  }

  fire(now: number): void {
    if (this.over) return
    const { call, runners } = this
    const newest = runners.at(-1) as Runner
    // Time in our own queues is not the dependency's slowness.
    const due = (newest.startedAt ?? now) + this.delay
    if (due > now + 1 && newest.result === undefined) call.timers.set(this, due, now)
    else if (call.remaining() > 0 && this.payForHedge(now)) {
      call.policy.emit<Hedged>({ _tag: "Hedged", policy: call.policy.name, key: call.key, hedge: runners.length }, call)
      this.launch()
    }
  }

  private payForHedge(now: number): boolean {
    const { call, history, settings } = this
    const paid =
      !call.policy.closed &&
      (settings.after !== undefined || history.worthHedging(settings.maxHedges)) &&
      !history.wasOverloaded(now) &&
      call.allowsAnother() &&
      call.consult("hasSpare", this.next.hasSpare, call) === true &&
      call.policy.find(budget)?.trySpend(call) !== false
    this.counts[paid ? "sent" : "skipped"]++
    return paid
  }

  private launch(): void {
    const { call, runners } = this
    const runner = new Runner()
    const speculative = runners.push(runner) > 1
    if (speculative) this.history.hedges++
    if (runners.length <= this.settings.maxHedges) {
      const now = call.now()
      call.timers.set(this, now + this.delay, now)
    }
    this.running++
    runner.fiber = Effect.runForkWith(call.context)(this.next(call, { speculative, guard: runner }))
    runner.fiber.addObserver((exit) => this.ended(runner, exit))
    // Its own first steps may have ended the race, before `finish` had a fiber to interrupt.
    if (this.over) runner.fiber.interruptUnsafe()
  }

  private ended(runner: Runner, exit: Effect.Effect<Result>): void {
    const { result } = runner
    const isFirst = runner === this.runners[0]
    const succeeded = result?.outcome === "success"
    this.running--
    if (!isFirst) this.history.hedges--
    // A first attempt that lost took at least this long. Leaving it out would drag the p95 down.
    if (result) this.history.observe(result, succeeded || (isFirst && result.abandoned && result.call.superseded))
    if (this.over || (!succeeded && this.running > 0)) return
    this.over = true
    // The breaker hears only of the winner, so one that says something of the dependency comes before one that does not.
    this.winner = [runner, ...this.runners].find((one) => one.result && one.result.outcome !== "ignored") ?? runner
    if (succeeded && !isFirst) this.counts.won++
    Deferred.doneUnsafe(this.decided, this.winner.result ? Effect.succeed(this.winner.result) : exit)
  }
}
