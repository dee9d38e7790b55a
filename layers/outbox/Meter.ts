import type { Member } from "../../src/extend/Extension.ts"
import type { Counts } from "./Rows.ts"

/** An outbox as metrics see it. Collecting them never waits for the database, so the counts are from the last poll. */
export class Meter implements Member {
  readonly kind = "Outbox"
  readonly name: string
  counts: Counts = { waiting: 0, dead: 0, age: 0 }
  accepted = 0
  delivered = 0
  refused = 0
  private readonly capacity: number

  constructor(name: string, capacity: number) {
    this.name = name
    this.capacity = capacity
  }

  /** The first four are gauges of the whole outbox. The rest count what this process has done. */
  read(): Record<"depth" | "dead" | "capacity" | "oldestAgeMillis" | "accepted" | "delivered" | "refused", number> {
    const { counts, capacity, accepted, delivered, refused } = this
    const { waiting: depth, dead, age: oldestAgeMillis } = counts
    return { depth, dead, capacity, oldestAgeMillis, accepted, delivered, refused }
  }
}
