export type Sample = "success" | "error" | "timeout" | "overloaded" | "cancelled"

/** An attempt has been overtaken once another is answered this many times sooner. */
export const overtaking = 4
/** In attempts. */
const memory = 32
/** Up to this share, as with the throttle. */
const toleratedRefusals = 0.5

/** What the dependency has answered lately. It tells failures that load has caused from those that come at any load. */
export class Answers {
  /** When the last success started, and how long it took. */
  private since = Number.NEGATIVE_INFINITY
  private latency = 0
  private refusedShare = 0

  /** Records an attempt's end, and returns what it counts as. `usual` is its latency with no queue, or 0. */
  judge(ending: Sample, since: number, now: number, usual: number): Sample {
    const latency = now - since
    if (ending === "cancelled") return ending
    this.refusedShare += (Number(ending === "overloaded") - this.refusedShare) / memory
    if (ending === "success") {
      this.since = since
      this.latency = latency
    }
    // A queue delays everyone, so a timeout among prompt answers is only a slow call.
    if (ending === "timeout" && this.wasPrompt(latency / overtaking, since - latency / overtaking)) return "success"
    // A dependency that is full refuses at once, or else it refuses most.
    const isPartialFailure = usual > 0 && 2 * latency >= usual && this.refusedShare < toleratedRefusals
    return ending === "overloaded" && isPartialFailure ? "error" : ending
  }

  /** Whether the last success took less than `millis`, and started after `after`. */
  wasPrompt(millis: number, after: number): boolean {
    return this.latency < millis && this.since > after
  }
}
