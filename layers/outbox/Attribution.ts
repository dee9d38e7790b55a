// Tells a message that the dependency fails from a dependency that fails every message. A 500 looks the same in both
// cases. The difference is whether other calls succeed meanwhile.
import type { State } from "../../src/CircuitBreaker.ts"
import * as Outcome from "../../src/Outcome.ts"
import type { Failure } from "./failures.ts"

export type Fault =
  /** It spends an attempt. The breaker does not count it, so that it cannot shut other calls out. */
  | "Message"
  /** The breaker counts it. It spends an attempt only if the breaker stays closed. */
  | "Dependency"
  /** Later calls will tell. The breaker does not count it, and it cannot make a dead letter. */
  | "Unknown"

interface History {
  /** How many calls had succeeded when the message last failed. */
  readonly successes: number
  /** How many of those were deliveries. A breaker takes a 401 for a success too. */
  readonly deliveries: number
  /** Whether it has ever failed both before and after another call's success. */
  readonly failsAlone: boolean
}

/** For this long after a success the dependency is taken to be up. It is also how late an outage can be reported. */
const recentMillis = 3_000

/** As many as an outbox holds by default. A message that is forgotten only has to fail once more. */
const maxHistories = 10_000

/** These say that the dependency is away or busy. Only a particular tenant or address would get them alone. */
const saysUnavailable = ({ outcome, reading }: Failure): boolean =>
  outcome === "overloaded" || outcome === "unsent" || outcome === "exhausted" || reading.status === 502

export const isOutage = (state: State): boolean => state === "Open" || state === "HalfOpen" || state === "ForcedOpen"

export class Attribution {
  /** Since the last success. */
  failuresInARow = 0
  private successes = 0
  private deliveries = 0
  private lastSuccessAt = Number.NEGATIVE_INFINITY
  private trippedSinceSuccess = false
  private readonly histories = new Map<string, History>()

  /** An outage lasts until a call succeeds: the waits between attempts can let the breaker forget it. */
  inOutage(breaker: State): boolean {
    if (breaker !== "Closed") this.trippedSinceSuccess = breaker === "Open" || breaker === "HalfOpen"
    return this.trippedSinceSuccess || isOutage(breaker)
  }

  recordSuccess(now: number): void {
    this.trippedSinceSuccess = false
    this.successes++
    this.lastSuccessAt = now
    this.failuresInARow = 0
  }

  recordDelivery(now: number): void {
    this.deliveries++
    this.recordSuccess(now)
  }

  /** Whether another message has been delivered since this one last failed. */
  othersDelivered(key: string): boolean {
    return (this.histories.get(key)?.deliveries ?? this.deliveries) < this.deliveries
  }

  /** `probing` is whether the call started in an outage. */
  faultOf(key: string, failure: Failure, probing: boolean, now: number): Fault {
    // The throttle must hear of a limit on our rate, whichever message met it.
    if (!Outcome.isFailure(failure.outcome) || failure.reading.status === 429) return "Dependency"
    const history = this.histories.get(key)
    const othersSucceeded = history !== undefined && history.successes < this.successes
    const seemsUp = now - this.lastSuccessAt < recentMillis
    if (seemsUp && othersSucceeded) return "Message"
    if (saysUnavailable(failure)) return seemsUp && !probing ? "Unknown" : "Dependency"
    // A probe that is not counted gives its place to the next call, so bad messages cannot keep the breaker open.
    if (probing) return "Unknown"
    if (othersSucceeded || history?.failsAlone) return "Message"
    return seemsUp ? "Unknown" : "Dependency"
  }

  recordFailure(key: string, fault: Fault): void {
    this.failuresInARow++
    const failsAlone = fault === "Message" || this.histories.get(key)?.failsAlone === true
    this.histories.delete(key)
    this.histories.set(key, { successes: this.successes, deliveries: this.deliveries, failsAlone })
    if (this.histories.size > maxHistories) this.histories.delete(this.histories.keys().next().value as string)
  }

  forget(key: string): void {
    this.histories.delete(key)
  }
}
