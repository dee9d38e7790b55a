import * as Random from "effect/Random"
import { Throttled } from "../../Errors.ts"
import { KeyTable } from "../collections/KeyTable.ts"
import type { Call, Host } from "../engine/Call.ts"
import { Pattern } from "../engine/Pattern.ts"
import type { AnyEffect, Run } from "../engine/Stage.ts"
import type { ThrottleSettings } from "../options/settings.ts"
import { makeError, type ReadyRefusal, readyRefusal } from "../raise.ts"
import { priorities } from "../standing.ts"
import { Tally } from "./Tally.ts"

export interface ThrottleSnapshot {
  readonly refused: number
  /** The chance that a call is refused now, for the priority and key that fare worst. */
  readonly refusalChance: number
}

/** Client-side adaptive throttling: sends at most `factor` times what the dependency has been accepting. */
export class Throttle extends Pattern {
  settings: ThrottleSettings
  private refused = 0
  private readonly tallies: KeyTable<Tally>
  private readonly refusal: ReadyRefusal<Throttled>

  constructor(owner: Host, settings: ThrottleSettings) {
    super(owner)
    this.settings = settings
    this.tallies = new KeyTable(owner.settings.maxKeys, (key) => new Tally(key))
    this.refusal = readyRefusal(makeError(Throttled, { _tag: "Throttled", policy: owner.name }))
  }

  protected run(call: Call, next: Run): AnyEffect {
    const tally = this.tallies.acquire(call.options.key, call) ?? this.tallies.unkeyed
    const { rank, attempts } = call
    const sentAt = call.now()
    const chance = tally.refusalChance(rank, this.settings, sentAt)
    if (chance > 0 && call.fiber.getRef(Random.Random).nextDoubleUnsafe() < chance) {
      tally.add(rank, 1, 0)
      this.tallies.release(tally)
      this.refused++
      return call.refuse(this.refusal)
    }
    tally.add(rank, 1, 1)
    return call.after(next(call), (exit) => {
      const unsent = call.attempts === attempts
      if (unsent || call.outcomeOf(exit) === "overloaded") {
        const weight = tally.weightOf(sentAt, this.settings)
        tally.add(rank, unsent ? -weight : 0, -weight)
      }
      this.tallies.release(tally)
      return undefined
    })
  }

  /** Whether nobody is being throttled. */
  hasSpare(call: Call): boolean {
    const tally = this.tallies.peek(call.options.key)
    return tally === undefined || this.worstChance(tally, call.now()) === 0
  }

  tune(settings: ThrottleSettings): void {
    this.settings = settings
    this.tallies.maxKeys = this.owner.settings.maxKeys
  }

  snapshot(now: number): ThrottleSnapshot {
    const refusalChance = this.tallies.all().reduce((worst, tally) => Math.max(worst, this.worstChance(tally, now)), 0)
    return { refused: this.refused, refusalChance }
  }

  private worstChance(tally: Tally, now: number): number {
    return Math.max(
      ...priorities.map((_, rank) => (tally.hasRequests(rank) ? tally.refusalChance(rank, this.settings, now) : 0))
    )
  }
}
