// One attempt at a stored message, and what becomes of its row.
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Pull from "effect/Pull"
import * as Result from "effect/Result"
import * as Schedule from "effect/Schedule"
import { CircuitOpen } from "../../src/Errors.ts"
import * as Correlation from "../http/Correlation.ts"
import { isCorrelationId } from "../http/WireHeaders.ts"
import { Attribution, type Fault, isOutage } from "./Attribution.ts"
import type { Backlog } from "./Backlog.ts"
import { blamesAccount, blamesMessage, describe, type Failure } from "./failures.ts"
import type { Settings } from "./options.ts"
import type { Claim } from "./Rows.ts"
import { type CallResult, isTooCostly, type Sender } from "./Sender.ts"

export type Decision =
  | { readonly _tag: "Delivered" }
  /** No call was made. */
  | { readonly _tag: "Release"; readonly pause: number }
  | {
      readonly _tag: "Retry"
      /** How many the message has now spent. */
      readonly attempts: number
      readonly failure: string
      readonly delay: number
      /** How long its worker should wait before it takes another message. */
      readonly pause: number
    }
  | { readonly _tag: "Dead"; readonly attempts: number; readonly failure: string }

/** A half-open breaker refuses while its probes run, and names no wait. */
const pauseAfterRefusal = 100
const maxRetryAfter = 3_600_000
/** A schedule may give an infinite wait, which no database can store. */
const maxDelay = 365 * 86_400_000
/**
 * A failure of unknown fault neither opens the breaker nor lengthens its message's wait. So its worker pauses, by this
 * much for each failure in a row, up to a breaker's usual first wait.
 */
const pause = { perFailure: 10, max: 5_000 }

/** A schedule's state is not stored, so it is replayed. One that ends repeats its last wait. */
const delayAfter = Effect.fnUntraced(function* (schedule: Settings["schedule"], attempts: number) {
  const step = yield* Schedule.toStep(schedule)
  let [now, delay] = [0, 0]
  for (let attempt = 1; attempt <= attempts; attempt++) {
    const next = yield* Pull.catchDone(step(now, attempt), () => Effect.undefined)
    if (next === undefined) break
    delay = Math.min(Duration.toMillis(next[1]), maxDelay)
    now += delay
  }
  return delay
})

export class Redelivery<Message> {
  private readonly settings: Settings
  private readonly backlog: Backlog<Message>
  private readonly sender: Sender<Message>
  private readonly attribution = new Attribution()
  private breakerSuccesses = 0

  constructor(settings: Settings, backlog: Backlog<Message>, sender: Sender<Message>) {
    this.settings = settings
    this.backlog = backlog
    this.sender = sender
  }

  /** Takes note that the dependency has accepted a message. */
  get noteDelivery(): Effect.Effect<void> {
    return Effect.map(Clock.currentTimeMillis, (now) => this.attribution.recordDelivery(now))
  }

  /** Takes note of the successes that other users of the policy have had since this last ran. */
  get noteOtherSuccesses(): Effect.Effect<void> {
    return Effect.zipWith(this.sender.breakerSuccesses, Clock.currentTimeMillis, (successes, now) => {
      if (successes > this.breakerSuccesses) this.attribution.recordSuccess(now)
      this.breakerSuccesses = Math.max(this.breakerSuccesses, successes)
    })
  }

  attempt(claim: Claim): Effect.Effect<Decision> {
    return Effect.suspend((): Effect.Effect<Decision> => {
      const { attempts } = claim
      if (attempts > this.settings.maxAttempts) {
        return this.dead(claim, attempts - 1, "Its process ended during its last attempt, or maxAttempts was lowered")
      }
      const stored = this.backlog.decode(claim.element)
      if (Result.isFailure(stored)) return this.dead(claim, attempts, stored.failure)
      const { message, correlationId = "" } = stored.success
      const call = this.call(claim, message)
      return isCorrelationId(correlationId) ? Correlation.withId(correlationId)(call) : call
    }).pipe(Effect.catchDefect((defect) => this.dead(claim, claim.attempts, defect)))
  }

  private call(claim: Claim, message: Message): Effect.Effect<Decision> {
    return Effect.gen({ self: this }, function* (): Effect.gen.Return<Decision> {
      const clock = yield* Clock.Clock
      while (true) {
        const state = yield* this.sender.breakerState
        const probing = this.attribution.inOutage(state)
        let fault = "Dependency" as Fault
        const isCounted = (failure: Failure): boolean => {
          // With no breaker at work, nothing stops the attempts in an outage, and no failure shuts other calls out.
          if (state !== "Closed" && !isOutage(state)) return true
          fault = this.attribution.faultOf(claim.id, failure, probing, clock.currentTimeMillisUnsafe())
          return fault === "Dependency"
        }
        const result: CallResult = yield* this.sender.callStored(message, claim.id, isCounted)
        if (result._tag === "Failed")
          return yield* this.failed(claim, result.failure, result.counted ? "Dependency" : fault)
        if (result._tag === "Delivered") {
          this.attribution.forget(claim.id)
          return yield* Effect.as(this.noteDelivery, { _tag: "Delivered" } as const)
        }
        if (isTooCostly(result.error)) return yield* this.dead(claim, claim.attempts, result.error)
        if (result.error instanceof CircuitOpen && isOutage(yield* this.sender.breakerState)) {
          return { _tag: "Release", pause: pauseAfterRefusal }
        }
        // Waiting out a bulkhead or rate limit with the claim held costs no writes, and keeps the message's place.
        yield* this.sender.waitOut(result.error)
      }
    })
  }

  private failed(claim: Claim, failure: Failure, fault: Fault): Effect.Effect<Decision> {
    return Effect.gen({ self: this }, function* (): Effect.gen.Return<Decision> {
      const { maxAttempts, schedule } = this.settings
      if (blamesMessage(failure)) return yield* this.dead(claim, claim.attempts, failure.error)
      const inOutage = this.attribution.inOutage(yield* this.sender.breakerState)
      const spent = fault === "Message" || (fault === "Unknown" ? claim.attempts === 1 && maxAttempts > 1 : !inOutage)
      // However long an account is locked out, a message keeps its last attempt, unless others get through meanwhile.
      const spared = blamesAccount(failure) && !this.attribution.othersDelivered(claim.id)
      const isLast = claim.attempts >= maxAttempts
      // Successes from before this failure must not later be taken for successes since.
      yield* this.noteOtherSuccesses
      this.attribution.recordFailure(claim.id, fault)
      if (spent && isLast && !spared) return yield* this.dead(claim, claim.attempts, failure.error)

      const scheduled = yield* delayAfter(schedule, claim.attempts)
      const retryAfter = Math.min(failure.reading.retryAfter ?? 0, maxRetryAfter)
      return {
        _tag: "Retry",
        attempts: spent && !isLast ? claim.attempts : claim.attempts - 1,
        failure: describe(failure.error),
        delay: Math.max(retryAfter, spent ? scheduled : Math.min(scheduled, pause.max)),
        pause: fault === "Unknown" ? Math.min(pause.perFailure * this.attribution.failuresInARow, pause.max) : 0
      }
    })
  }

  private dead({ id: key }: Claim, attempts: number, error: unknown): Effect.Effect<Decision> {
    this.attribution.forget(key)
    const failure = typeof error === "string" ? describe(new Error(error)) : describe(error)
    const log = Effect.logError(`${this.settings.name}: a message is now a dead letter`, { key, attempts, failure })
    return Effect.as(log, { _tag: "Dead", attempts, failure })
  }
}
