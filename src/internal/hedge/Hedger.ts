import { KeyTable } from "../collections/KeyTable.ts"
import type { Call, Host } from "../engine/Call.ts"
import { Pattern } from "../engine/Pattern.ts"
import type { Patterns } from "../engine/Patterns.ts"
import type { AnyEffect, Run } from "../engine/Stage.ts"
import type { HedgeSettings } from "../options/settings.ts"
import { wasRefused } from "../retry/decide.ts"
import { History } from "./History.ts"
import { Race } from "./Race.ts"

export interface HedgeCounts {
  /** Hedges that started, and those of them that gave the answer. */
  sent: number
  won: number
  /** Hedges that were due, but had no budget or no spare capacity. */
  skipped: number
}

const quietAfterOverloadMillis = 1_000

/** The hedge stage: starts another attempt beside one that is unusually slow. */
export class Hedger extends Pattern {
  settings: HedgeSettings
  /** The policy's other patterns, which must all have room for a hedge. */
  siblings: Patterns | undefined = undefined
  readonly counts: HedgeCounts = { sent: 0, won: 0, skipped: 0 }
  private readonly histories: KeyTable<History>

  constructor(owner: Host, settings: HedgeSettings) {
    super(owner)
    this.settings = settings
    this.histories = new KeyTable(owner.settings.maxKeys, (key) => new History(key))
  }

  protected run(call: Call, next: Run): AnyEffect {
    const history = this.histories.acquire(call.options.key, call) ?? this.histories.unkeyed
    const delay =
      call.idempotent && call.options.hedge !== false && call.admission?.isProbe !== true
        ? (this.settings.after ?? history.delay)
        : undefined
    history.calls++
    const attempts = delay === undefined ? next(call) : new Race(this, history, call, next, delay).run()
    return call.after(attempts, (exit) => {
      if (delay === undefined) this.observe(history, call, call.outcomeOf(exit) === "success")
      // Where there is a retry stage, it does the earning.
      if (this.siblings?.retry === undefined && !wasRefused(exit)) this.siblings?.budget?.earn(call)
      history.calls--
      this.histories.release(history)
      return undefined
    })
  }

  /** `timed` says that the attempt's duration is a latency, or at least a lower bound on one. */
  observe(history: History, attempt: Call, timed: boolean): void {
    if (timed) history.latencies.add(attempt.elapsed)
    if (attempt.outcome === "overloaded") history.overloadedAt = attempt.now()
  }

  /** Pays for a hedge, if one may start now. */
  tryStart(history: History, call: Call): boolean {
    const { bulkhead, rateLimit, throttle, budget } = this.siblings ?? {}
    const started =
      !call.host.closed &&
      (this.settings.after !== undefined || history.worthHedging(this.settings.maxHedges)) &&
      call.now() - history.overloadedAt >= quietAfterOverloadMillis &&
      call.admission?.allowsAnother(call) !== false &&
      [bulkhead, rateLimit, throttle].every((pattern) => pattern?.hasSpare(call) !== false) &&
      budget?.trySpend(call) !== false
    this.counts[started ? "sent" : "skipped"]++
    return started
  }

  tune(settings: HedgeSettings): void {
    this.settings = settings
    this.histories.maxKeys = this.owner.settings.maxKeys
  }
}
