import { KeyedState } from "../collections/KeyTable.ts"
import type { PerRank } from "../standing.ts"
import type { Backlog } from "./Backlog.ts"

/** One tenant's standing in a lane. Calls that name no tenant share one. */
export class Share extends KeyedState {
  weight = 1
  cap = Number.POSITIVE_INFINITY
  inFlight = 0
  /** By rank: the time that it has held permits, divided by its weight. The waiting tenant with least is served next. */
  readonly usage: PerRank = [0, 0, 0, 0]
  /** What its calls usually take. A permit is charged this at once, and corrected when it comes back. */
  typicalHold: number | undefined = undefined
  /** How many calls it has made lately, as of the lane's call number `calledAt`. */
  calls = 0
  calledAt = 0
  /** By rank. */
  readonly backlogs: Array<Backlog | undefined> = []

  get atCap(): boolean {
    return this.inFlight >= this.cap
  }

  keepUntil(): number {
    return 0
  }
}
