import * as Effect from "effect/Effect"
import {
  type Call,
  type Drive,
  type Driver,
  KeyTable,
  type Next,
  type Result,
  type Self
} from "../../extend/Pattern.ts"
import type { HedgeCounts } from "./events.ts"
import { History } from "./History.ts"
import type { HedgeSettings } from "./options.ts"
import { Race } from "./Race.ts"

/** Starts another attempt beside one that is unusually slow. */
export class Hedger implements Driver {
  private readonly self: Self<HedgeSettings>
  private readonly counts: HedgeCounts = { sent: 0, won: 0, skipped: 0 }
  private readonly histories: KeyTable<History>

  constructor(self: Self<HedgeSettings>) {
    this.self = self
    this.histories = new KeyTable(self.policy.settings.maxKeys, (key) => new History(key))
  }

  run(call: Call, next: Next): Drive | undefined {
    if (!call.idempotent || call.options.concurrent === false || !call.allowsAnother()) return undefined
    const { settings } = this.self
    const delay = settings.after ?? (this.histories.peek(call.key) ?? this.histories.unkeyed).delay
    if (delay === undefined) return undefined
    return Effect.uninterruptibleMask((restore) => {
      const history = this.acquire(call)
      const race = new Race(settings, this.counts, history, call, next, delay)
      return Effect.onExitPrimitive(restore(race.start()), () => {
        this.histories.release(history)
        return race.finish()
      })
    })
  }

  /** A call that could not be hedged still shows how long calls take. */
  after(call: Call, result: Result): undefined {
    const history = this.acquire(call)
    history.observe(result, result.outcome === "success")
    this.histories.release(history)
  }

  snapshot(): HedgeCounts {
    return { ...this.counts }
  }

  tune(): void {
    this.histories.maxKeys = this.self.policy.settings.maxKeys
  }

  private acquire(call: Call): History {
    return this.histories.acquire(call.key, call) ?? this.histories.unkeyed
  }
}
