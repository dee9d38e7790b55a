import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Pull from "effect/Pull"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import { Delays } from "../../../schedules/internal/Delays.ts"
import {
  type AnyExit,
  type Call,
  firstError,
  type Guard,
  type Next,
  type Permit,
  type Result
} from "../../extend/Pattern.ts"
import { type Report, ReportKey, type RetryStopReason, responseOf, shareReport } from "../../internal/retryReport.ts"
import { isFailure } from "../../Outcome.ts"
import { budget } from "../budget/index.ts"
import { wantsRetry, wasRefused, whyNotNow, whyNotRetry } from "./decide.ts"
import type { RetryCounts, Retrying, RetryStopped } from "./events.ts"
import { markEnclosing } from "./nesting.ts"
import type { RetrySettings } from "./options.ts"

type Step = (now: number, input: unknown) => Pull.Pull<[unknown, Duration.Duration], never, unknown>
type Ending = Effect.Effect<Result, unknown>

interface Progress {
  /** Refused attempts count too. */
  tries: number
  /** The state of a backoff, or else of a user's schedule. */
  delays: Delays | undefined
  step: Step | undefined
}

/** By `RunOptions.series`. */
const progressOfSeries = new WeakMap<object, Progress>()

const maxRemembered = 10

const inputOf = (exit: AnyExit): unknown => (Exit.isSuccess(exit) ? exit.value : Cause.squash(exit.cause))

/**
 * Frees a response once another attempt is under way, which may need its connection. Until then it may still be what the
 * caller gets, so a policy inside the work has one turn of the scheduler in which to refuse that attempt.
 */
const discardAtStart = (sent: Result): Guard => {
  // Cleared as the attempt ends, or each result would keep all those before it alive.
  let earlier: Result | undefined = sent
  const permit: Permit = {
    start: ({ fiber }) => fiber.currentDispatcher.scheduleTask(() => earlier?.discard(), 0),
    observe: (result) => {
      if (result.started && !wasRefused(result)) earlier?.discard()
      earlier = undefined
    }
  }
  return { enter: () => permit }
}

/** The attempts of one call whose first has not settled it. */
export class Series {
  private readonly settings: RetrySettings
  private readonly counts: RetryCounts
  private readonly call: Call
  private readonly next: Next
  private readonly progress: Progress
  private readonly earlier: Array<unknown> = []
  /** The last attempt that reached the dependency. */
  private sent: Result | undefined = undefined
  private unmarkEnclosing: ((error?: unknown) => void) | undefined = undefined

  constructor(settings: RetrySettings, counts: RetryCounts, call: Call, next: Next) {
    const { series } = call.options
    this.settings = settings
    this.counts = counts
    this.call = call
    this.next = next
    this.progress = (series && progressOfSeries.get(series)) ?? { tries: 1, delays: undefined, step: undefined }
    if (series) progressOfSeries.set(series, this.progress)
  }

  /** Picks up after a stream has broken. The guards have heard of that already, so only new attempts are results. */
  resume(broke: Result): Ending {
    return Effect.flatMap(this.after(broke, wantsRetry(broke, this.settings)), (last) =>
      this.call.attempts === 0 && Exit.isFailure(last.exit) ? Effect.failCause(last.exit.cause) : Effect.succeed(last)
    )
  }

  after(result: Result, wanted: boolean): Ending {
    const { call, settings } = this
    if (result.abandoned) {
      return firstError(result.exit) === undefined ? Effect.succeed(result) : this.report(result, "Deadline")
    }
    const refused = wasRefused(result)
    if (!refused) {
      if (this.sent && this.earlier.length < maxRemembered) this.earlier.push(inputOf(this.sent.exit))
      this.sent = result
    }
    if (!wanted && Exit.isSuccess(result.exit) && !isFailure(result.outcome)) {
      this.counts.successfulWithRetry++
      this.unmarkEnclosing?.()
      return Effect.succeed(result)
    }
    if (!wanted) return this.stop(result, refused ? "Refused" : "NotRetryable")
    const reason = whyNotRetry(result, this.progress.tries, settings) ?? whyNotNow(call, result)
    if (reason) return this.stop(result, reason)
    if (settings.backoff) {
      this.progress.delays ??= new Delays(settings.backoff)
      const chance = Context.get(call.context, Random.Random).nextDoubleUnsafe()
      return this.retryAfter(result, this.progress.delays.next(chance))
    }
    return Effect.flatMap(this.nextDelay(result.exit), (delay) =>
      delay === undefined ? this.stop(result, "Exhausted") : this.retryAfter(result, delay)
    )
  }

  /** Undefined once the user's schedule has ended. */
  private nextDelay(exit: AnyExit): Effect.Effect<number | undefined> {
    const { call, progress, settings } = this
    const advance = (step: Step): Effect.Effect<number | undefined> => {
      progress.step = step
      return Pull.matchEffect(step(call.clock.currentTimeMillisUnsafe(), inputOf(exit)), {
        onSuccess: ([, delay]) => Effect.succeed(Duration.toMillis(delay)),
        onDone: () => Effect.undefined,
        onFailure: Effect.failCause
      })
    }
    const delay = Effect.flatMap(
      progress.step ? Effect.succeed(progress.step) : Schedule.toStep(settings.schedule),
      advance
    )
    // It may block, so it too is held to the deadline.
    const remaining = call.remaining()
    return Number.isFinite(remaining)
      ? Effect.timeoutOrElse(delay, { duration: remaining, orElse: () => Effect.succeed(Number.POSITIVE_INFINITY) })
      : delay
  }

  private retryAfter(result: Result, backoff: number): Ending {
    const { call, counts, progress } = this
    const millis = Math.max(backoff, result.reading.retryAfter ?? 0)
    if (millis >= call.remaining()) return this.stop(result, "Deadline")
    // The budget spares a dependency that is failing, and one that reports a conflict is not.
    const isFree = result.outcome === "conflict" || (call.options.resume?.afresh === true && progress.tries === 1)
    if (!isFree && call.policy.find(budget)?.trySpend(call) === false) {
      counts.budgetSpent++
      return this.stop(result, "BudgetSpent")
    }
    counts.retries++
    this.unmarkEnclosing ??= markEnclosing(call)
    const delay = Duration.millis(millis)
    const { policy, key } = call
    policy.emit<Retrying>(
      { _tag: "Retrying", policy: policy.name, key, attempt: progress.tries, exit: result.exit, delay },
      result
    )
    if (millis === 0 && !result.held) return this.attempt()
    const again = Effect.flatMap(call.clock.sleep(delay), () => {
      const reason = whyNotNow(call, result)
      return reason ? this.stop(result, reason) : this.attempt()
    })
    // An attempt that is held open has its permits, which must not wait with us.
    return result.held ? Effect.andThen(result.discard() ?? Effect.void, again) : again
  }

  private attempt(): Ending {
    const { sent } = this
    this.progress.tries++
    const options = sent?.reading.status !== undefined && !sent.held ? { guard: discardAtStart(sent) } : undefined
    return Effect.flatMap(this.next(this.call, options), (result) =>
      this.after(result, wantsRetry(result, this.settings))
    )
  }

  /** A refusal promises that no attempt started, so once one has, the call ends as that attempt did. */
  private stop(result: Result, reason: RetryStopReason): Ending {
    return this.report(this.sent ?? result, reason)
  }

  private report(result: Result, reason: RetryStopReason): Ending {
    const { call, earlier } = this
    const { attempts, key } = call
    const { exit, reading } = result
    const policy = call.policy.name
    const repeated = attempts > 1 || (call.options.resume !== undefined && this.progress.tries > 1)
    // Retries that the deadline cut off count too. Otherwise each of a caller's attempts could get a different number
    // of ours, and together they would pass any one policy's limit.
    const spent = repeated || reason === "BudgetSpent" || reason === "AlreadyRetried" || reason === "Deadline"
    const report: Report = { policy, reason, attempts, earlier, spent }
    this.counts[reason === "NotRetryable" || reason === "NotIdempotent" ? "failedWithoutRetry" : "failedWithRetry"]++
    const { source } = reading
    call.policy.emit<RetryStopped>({ _tag: "RetryStopped", policy, key, reason, attempts, exit, source }, result)
    shareReport(report, reading.status === undefined ? undefined : responseOf(exit), call.context)
    if (Exit.isSuccess(exit)) return Effect.succeed(result)
    this.unmarkEnclosing?.(firstError(exit))
    // An inner policy's report stays, unless it would hide that the retries have now been spent.
    const overwrite = spent && reason !== "AlreadyRetried"
    const annotated = Cause.annotate(exit.cause, Context.make(ReportKey, report), { overwrite })
    return Effect.succeed(result.withExit(Exit.failCause(annotated)))
  }
}
