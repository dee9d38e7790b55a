import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Pull from "effect/Pull"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import type { RetryStopReason } from "../../Events.ts"
import { isFailure, type Outcome } from "../../Outcome.ts"
import type { AnyExit, Call } from "../engine/Call.ts"
import { classify } from "../engine/classify.ts"
import type { AnyEffect, Run } from "../engine/Stage.ts"
import { firstError } from "../errors.ts"
import type { RetrySettings } from "../options/settings.ts"
import { askedWaitOf, interference, obstacle, wantsRetry, wasRefused } from "./decide.ts"
import type { Retrier } from "./Retrier.ts"
import { type Report, ReportKey, ReportListener } from "./report.ts"

type Step = (now: number, input: unknown) => Pull.Pull<[unknown, Duration.Duration], never, unknown>

export interface Progress {
  /** Refused attempts count too. */
  tries: number
  step: Step | undefined
}

export const startProgress = (): Progress => ({ tries: 1, step: undefined })

const maxRemembered = 10

const inputOf = (exit: AnyExit): unknown => (Exit.isSuccess(exit) ? exit.value : Cause.squash(exit.cause))

/** The attempts of one call whose first has not settled it. */
export class Series {
  private readonly retrier: Retrier
  private readonly settings: RetrySettings
  private readonly call: Call
  private readonly next: Run
  private readonly progress: Progress
  private readonly earlier: Array<unknown> = []
  /** The last attempt that reached the dependency. */
  private real: { readonly exit: AnyExit; readonly outcome: Outcome; readonly elapsed: number } | undefined = undefined

  constructor(retrier: Retrier, call: Call, next: Run) {
    this.retrier = retrier
    this.settings = retrier.settings
    this.call = call
    this.next = next
    this.progress = call.options.progress ?? startProgress()
  }

  /** Picks up after a stream has broken. The breaker has heard of that already, so only new attempts count for it. */
  resume(broke: AnyExit): AnyEffect {
    const { call } = this
    call.outcome = classify(call, broke)
    call.ran = true
    return Effect.onExitPrimitive(this.after(broke, wantsRetry(call, broke, this.settings)), () => {
      if (call.attempts === 0) call.outcome = "ignored"
      return undefined
    })
  }

  after(exit: AnyExit, wanted: boolean): AnyEffect {
    const { call } = this
    if (call.abandoned || (Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause))) return this.cutShort(exit)
    const refused = wasRefused(exit)
    if (!refused) {
      if (this.real && this.earlier.length < maxRemembered) this.earlier.push(inputOf(this.real.exit))
      this.real = { exit, outcome: call.outcome, elapsed: call.elapsed }
    }
    if (!wanted && Exit.isSuccess(exit) && !isFailure(call.outcome)) {
      this.retrier.counts.successfulWithRetry++
      return exit
    }
    if (!wanted) return this.stop(exit, refused ? "Refused" : "NotRetryable")
    const asked = askedWaitOf(call, exit)
    const reason = obstacle(call, exit, this.progress.tries, asked, this.settings) ?? interference(call)
    if (reason) return this.stop(exit, reason)
    return call.wait(this.nextDelay(exit), (delay) =>
      delay === undefined ? this.stop(exit, "Exhausted") : this.retryAfter(exit, Math.max(delay, asked))
    )
  }

  /** Undefined once the schedule has ended. */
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
    // A user's schedule may block, so it too is held to the deadline.
    const remaining = settings.backoff ? Number.POSITIVE_INFINITY : call.remaining()
    return Number.isFinite(remaining)
      ? Effect.timeoutOrElse(delay, { duration: remaining, orElse: () => Effect.succeed(Number.POSITIVE_INFINITY) })
      : delay
  }

  private retryAfter(exit: AnyExit, delay: number): AnyEffect {
    const { call, retrier } = this
    if (delay >= call.remaining()) return this.stop(exit, "Deadline")
    if (retrier.budget?.trySpend(call) === false) {
      retrier.counts.budgetSpent++
      return this.stop(exit, "BudgetSpent")
    }
    retrier.counts.retries++
    const duration = Duration.millis(delay)
    call.emit({
      _tag: "Retrying",
      policy: call.host.name,
      key: call.options.key,
      attempt: this.progress.tries,
      exit,
      delay: duration
    })
    const again = call.wait(call.clock.sleep(duration), () => {
      const reason = interference(call)
      return reason ? this.stop(exit, reason) : this.attempt()
    })
    return call.attemptScope ? Effect.andThen(Scope.close(call.attemptScope, exit), again) : again
  }

  private attempt(): AnyEffect {
    const { call } = this
    this.progress.tries++
    call.outcome = "ignored"
    call.ran = false
    return call.after(this.next(call), (exit) => {
      call.outcomeOf(exit)
      return this.after(exit, wantsRetry(call, exit, this.settings))
    })
  }

  /** The caller left or the deadline passed. What the earlier attempt showed still stands for the breaker. */
  private cutShort(exit: AnyExit): AnyEffect {
    if (this.call.outcome === "ignored") this.recallReal()
    return firstError(exit) === undefined ? exit : this.report(exit, "Deadline")
  }

  /** A refusal promises that no attempt started, so once one has, the call ends as that attempt did. */
  private stop(exit: AnyExit, reason: RetryStopReason): AnyEffect {
    if (this.real && this.real.exit !== exit) this.recallReal()
    return this.report(this.real?.exit ?? exit, reason)
  }

  private recallReal(): void {
    if (this.real === undefined) return
    this.call.outcome = this.real.outcome
    this.call.elapsed = this.real.elapsed
  }

  private report(exit: AnyExit, reason: RetryStopReason): AnyExit {
    const { call, earlier } = this
    const { attempts } = call
    const policy = call.host.name
    const notRetryable = reason === "NotRetryable" || reason === "NotIdempotent"
    const repeated = attempts > 1 || (call.options.resumeAfter !== undefined && this.progress.tries > 1)
    // Retries that the deadline cut off count too. Otherwise each of a caller's attempts could get a different number
    // of ours, and together they would pass any one policy's limit.
    const spent = repeated || reason === "BudgetSpent" || reason === "AlreadyRetried" || reason === "Deadline"
    const report: Report = { policy, reason, attempts, earlier, spent }
    this.retrier.counts[notRetryable ? "failedWithoutRetry" : "failedWithRetry"]++
    call.emit({ _tag: "RetryStopped", policy, key: call.options.key, reason, attempts, exit })
    call.options.protocol?.onRetryStopped?.(exit, report)
    call.fiber.getRef(ReportListener)?.(report)
    if (Exit.isSuccess(exit)) return exit
    // An inner policy's report stays, unless it would hide that the retries have now been spent.
    const overwrite = spent && reason !== "AlreadyRetried"
    return Exit.failCause(Cause.annotate(exit.cause, Context.make(ReportKey, report), { overwrite }))
  }
}
