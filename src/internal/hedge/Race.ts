import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { AnyExit, Call } from "../engine/Call.ts"
import type { AnyEffect, Run } from "../engine/Stage.ts"
import { wasRefused } from "../retry/decide.ts"
import type { Timer } from "../time/Timers.ts"
import type { Hedger } from "./Hedger.ts"
import type { History } from "./History.ts"

/** One attempt of a race, on its own fiber and with its own copy of the call. */
interface Runner {
  call: Call | undefined
  fiber: Fiber.Fiber<unknown, unknown> | undefined
  exit: AnyExit | undefined
}

/** An attempt and its hedges. The first success wins. A failure wins only when nothing else is running. */
export class Race implements Timer {
  at = 0
  order = 0
  index = -1
  place: Timer["place"] = undefined
  private readonly hedger: Hedger
  private readonly history: History
  private readonly call: Call
  private readonly next: Run
  private readonly delay: number
  private readonly runners: Array<Runner> = []
  private readonly result = Deferred.makeUnsafe<unknown, unknown>()
  private winner: Runner | undefined = undefined
  private over = false

  constructor(hedger: Hedger, history: History, call: Call, next: Run, delay: number) {
    this.hedger = hedger
    this.history = history
    this.call = call
    this.next = next
    this.delay = delay
  }

  run(): AnyEffect {
    const raced = Effect.suspend(() => {
      this.launch()
      return Deferred.await(this.result)
    })
    return Effect.onExitPrimitive(this.call.wait(raced), (exit) => this.finish(exit))
  }

  fire(): void {
    if (this.over) return
    const { call, runners } = this
    call.tick()
    const newest = runners.at(-1)?.call
    // Time in our own queues is not the dependency's slowness.
    const due = newest?.attempts ? newest.startedAt + this.delay : call.now() + this.delay
    if (due > call.now() + 1 && runners.at(-1)?.exit === undefined) call.timers.set(this, due, call.now())
    else if (call.remaining() > 0 && this.hedger.tryStart(this.history, call)) {
      call.emit({ _tag: "Hedged", policy: call.host.name, key: call.options.key, hedge: runners.length })
      this.launch()
    }
  }

  private launch(): void {
    const { call, runners } = this
    const runner: Runner = { call: undefined, fiber: undefined, exit: undefined }
    const speculative = runners.push(runner) > 1
    if (speculative) this.history.hedges++
    const attempt = Effect.uninterruptibleMask((restore) => {
      runner.call = call.fork(Fiber.getCurrent() as Fiber.Fiber<unknown, unknown>, restore, speculative)
      return this.next(runner.call)
    })
    if (runners.length <= this.hedger.settings.maxHedges) call.timers.set(this, call.now() + this.delay, call.now())
    runner.fiber = Effect.runForkWith(call.context)(attempt)
    runner.fiber.addObserver((exit) => this.ended(runner, exit))
  }

  private ended(runner: Runner, exit: AnyExit): void {
    runner.exit = exit
    if (runner !== this.runners[0]) this.history.hedges--
    const succeeded = runner.call?.outcome === "success"
    // A first attempt that lost took at least this long. Leaving it out would drag the p95 down.
    const outrun = runner === this.runners[0] && runner.call?.outrun === true && runner.call.abandoned
    if (runner.call) this.hedger.observe(this.history, runner.call, succeeded || outrun)
    if (this.over || (!succeeded && this.runners.some((other) => other.exit === undefined))) return
    this.over = true
    // The breaker hears only of the winner, so one that says something of the dependency comes before one that does not.
    const candidates = [runner, ...this.runners]
    this.winner =
      candidates.find((other) => other.call !== undefined && other.call.outcome !== "ignored") ??
      candidates.find((other) => !wasRefused(other.exit ?? exit)) ??
      runner
    if (succeeded && runner !== this.runners[0]) this.hedger.counts.won++
    Deferred.doneUnsafe(this.result, this.winner.exit ?? exit)
  }

  /** Stops the losers, waits for their finalizers, and makes the call look as if the winner had been its attempt. */
  private finish(exit: AnyExit): Effect.Effect<void> | undefined {
    const { call, runners } = this
    this.over = true
    call.timers.cancel(this)
    const kept = this.winner ?? runners[0]
    this.history.settle(kept === runners[0] ? Math.max(0, runners.length - 1) : 0)
    if (this.winner) for (const { call } of runners) if (call) call.outrun = true
    const adopt = (): undefined => {
      for (const runner of runners) call.attempts += runner.call?.attempts ?? 0
      if (kept?.call) call.adopt(kept.call)
      return undefined
    }
    if (runners.length === 1 && kept?.exit !== undefined) return adopt()
    const scopes = (): Array<Scope.Closeable> =>
      runners.flatMap((runner) => (runner === this.winner ? [] : (runner.call?.attemptScope ?? [])))
    return Effect.gen(function* () {
      yield* Fiber.interruptAll(runners.flatMap((runner) => runner.fiber ?? []))
      for (const scope of scopes()) yield* Scope.close(scope, Exit.isFailure(exit) ? exit : Exit.interrupt())
      adopt()
    })
  }
}
