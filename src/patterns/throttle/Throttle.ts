import * as Random from "effect/Random"
import { Throttled } from "../../Errors.ts"
import {
  type Call,
  type Decision,
  type Guard,
  KeyTable,
  makeError,
  priorities,
  type Refusal,
  refuse,
  type Self
} from "../../extend/Pattern.ts"
import type { ThrottleSettings } from "./options.ts"
import { Tally } from "./Tally.ts"

export interface ThrottleSnapshot {
  readonly refused: number
  /** The chance that a call is refused now, for the priority and key that fare worst. */
  readonly refusalChance: number
}

/** Client-side adaptive throttling: sends at most `factor` times what the dependency has been accepting. */
export class Throttle implements Guard {
  private readonly self: Self<ThrottleSettings>
  private refused = 0
  private readonly tallies: KeyTable<Tally>
  private readonly refusal: Refusal<Throttled>

  constructor(self: Self<ThrottleSettings>) {
    this.self = self
    this.tallies = new KeyTable(self.policy.settings.maxKeys, (key) => new Tally(key))
    this.refusal = refuse(makeError(Throttled, { _tag: "Throttled", policy: self.policy.name }))
  }

  enter(call: Call): Decision {
    const tally = this.tallies.acquire(call.key, call) ?? this.tallies.unkeyed
    const { rank } = call
    const sentAt = call.now()
    const chance = tally.refusalChance(rank, this.self.settings, sentAt)
    if (chance > 0 && call.fiber.getRef(Random.Random).nextDoubleUnsafe() < chance) {
      tally.add(rank, 1, 0)
      this.tallies.release(tally)
      this.refused++
      return this.refusal
    }
    tally.add(rank, 1, 1)
    return {
      observe: ({ started, outcome }) => {
        if (!started || outcome === "overloaded") {
          const weight = tally.weightOf(sentAt, this.self.settings)
          tally.add(rank, started ? 0 : -weight, -weight)
        }
        this.tallies.release(tally)
      }
    }
  }

  /** Whether nobody is being throttled. */
  hasSpare(call: Call): boolean {
    const tally = this.tallies.peek(call.key)
    return tally === undefined || this.worstChance(tally, call.now()) === 0
  }

  forget(key: string): void {
    this.tallies.forget(key)
  }

  tune(): void {
    this.tallies.maxKeys = this.self.policy.settings.maxKeys
  }

  snapshot(now: number): ThrottleSnapshot {
    const refusalChance = this.tallies.all().reduce((worst, tally) => Math.max(worst, this.worstChance(tally, now)), 0)
    return { refused: this.refused, refusalChance }
  }

  private worstChance(tally: Tally, now: number): number {
    return Math.max(
      ...priorities.map((_, rank) => (tally.hasRequests(rank) ? tally.refusalChance(rank, this.self.settings, now) : 0))
    )
  }
}
