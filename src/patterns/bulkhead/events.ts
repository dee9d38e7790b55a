import type { Event } from "../../extend/Pattern.ts"

export type LimitReason =
  /** It follows what is in use, or calls are waiting and the latency is below the target. */
  | "Demand"
  /** The latency has risen with the concurrency. */
  | "Latency"
  | "Timeouts"
  | "EventLoopDelay"
  /** It dips to measure the latency with no queue, and is then set from that. */
  | "Measuring"
  | "Measured"
  | "Reloaded"

/** An adaptive limit moved. */
export interface LimitChanged extends Event<"LimitChanged"> {
  readonly from: number
  readonly to: number
  readonly reason: LimitReason
}
