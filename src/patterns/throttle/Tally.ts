import { KeyedState, priorities } from "../../extend/Pattern.ts"
import type { ThrottleSettings } from "./options.ts"

/** Attempts that are always allowed, per `window`. They keep a quiet client unthrottled, and probe for recovery. */
const allowance = 5

/** Recent requests and acceptances for one key, each fading with age. */
export class Tally extends KeyedState {
  /** By rank. Those that we refused count too, which is what makes the refusals keep pace with the demand. */
  private readonly requests = priorities.map(() => 0)
  private accepted = 0
  private countedAt = 0

  keepUntil(): number {
    return 0
  }

  /** The chance that a request of this rank is refused. What may be sent goes to the higher priorities first. */
  refusalChance(rank: number, settings: ThrottleSettings, now: number): number {
    this.fade(settings, now)
    let allowed = settings.factor * this.accepted + allowance
    for (let higher = 0; higher < rank; higher++) allowed -= this.requests[higher] as number
    const requests = this.requests[rank] as number
    return Math.min(1, Math.max(0, (requests - allowed) / (requests + 1)))
  }

  hasRequests(rank: number): boolean {
    return (this.requests[rank] as number) >= 1
  }

  /** An attempt counts as accepted from when it is sent. Refusals come back sooner than answers, and would lead. */
  add(rank: number, requests: number, accepted: number): void {
    this.requests[rank] = Math.max(0, (this.requests[rank] as number) + requests)
    this.accepted = Math.max(0, this.accepted + accepted)
  }

  /** What a count made at `then` is worth now. */
  weightOf(then: number, settings: ThrottleSettings): number {
    return Math.exp(Math.min(0, then - this.countedAt) / settings.window)
  }

  private fade(settings: ThrottleSettings, now: number): void {
    if (now - this.countedAt < settings.window / 100) return
    const kept = Math.exp((this.countedAt - now) / settings.window)
    for (let rank = 0; rank < this.requests.length; rank++) this.requests[rank] = (this.requests[rank] as number) * kept
    this.accepted *= kept
    this.countedAt = now
  }
}
