import type { Calls } from "../Result.ts"

/** A policy that refused more than this share of calls in normal times shows nothing by refusing one more. */
const usualRefusals = 0.01

/** Finds when a policy first did something about trouble that it had not been doing before. */
export class Detection {
  private readonly troubleFrom: number
  private wasOpenBefore = false
  private firstOpen = Number.POSITIVE_INFINITY
  private firstRefusal = Number.POSITIVE_INFINITY

  constructor(troubleFrom: number) {
    this.troubleFrom = troubleFrom
  }

  breakerOpened(now: number): void {
    if (now < this.troubleFrom) this.wasOpenBefore = true
    else this.firstOpen = Math.min(this.firstOpen, now)
  }

  callRefused(now: number): void {
    if (now >= this.troubleFrom) this.firstRefusal = Math.min(this.firstRefusal, now)
  }

  timeAfter(before: Calls): number | undefined {
    const wasRefusing = before.refused > usualRefusals * before.calls
    if (wasRefusing && this.wasOpenBefore) return undefined
    const first = wasRefusing ? this.firstOpen : Math.min(this.firstOpen, this.firstRefusal)
    return Number.isFinite(first) ? first - this.troubleFrom : undefined
  }
}
