import type { Event } from "../../extend/Pattern.ts"

export interface Hedged extends Event<"Hedged"> {
  /** 1 for a call's first hedge. */
  readonly hedge: number
}

export interface HedgeCounts {
  /** Hedges that started, and those of them that gave the answer. */
  sent: number
  won: number
  /** Hedges that were due, but had no budget or no spare capacity. */
  skipped: number
}
