import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import * as Adapter from "../../extend/Adapter.ts"
import { Source } from "./Source.ts"

/** Times are in milliseconds. */
export interface Plan<A, R> {
  readonly stream: Stream.Stream<A, unknown, R>
  readonly call: Adapter.Options
  /** Undefined for the policy's timeout. */
  readonly idleTimeout: number | undefined
  readonly resume: ((last: A) => Stream.Stream<A, unknown, R>) | undefined
  readonly resetAfter: number
}

/** The run that is supplying elements, and the attempt that it holds open. */
interface Current<A> {
  readonly source: Source<A>
  readonly attempt: Adapter.Attempt
  readonly hold: Adapter.Hold
  readonly timer: Adapter.HoldTimer
}

type Pull<A, R> = Effect.Effect<Arr.NonEmptyReadonlyArray<A>, unknown, R>

/** One consumer's use of a protected stream. Reaching a first element is a call of the policy, and so is each resumption. */
export class Subscription<A, R> {
  private readonly policy: Adapter.Protector<unknown>
  private readonly plan: Plan<A, R>
  private series: object = {}
  private current: Current<A> | undefined = undefined
  /** That of the latest call's last attempt. */
  private hold: Adapter.Hold | undefined = undefined
  private delivered: Arr.NonEmptyReadonlyArray<A> | undefined = undefined

  constructor(policy: Adapter.Protector<unknown>, plan: Plan<A, R>) {
    this.policy = policy
    this.plan = plan
  }

  readonly pull: Pull<A, R> = Effect.suspend((): Pull<A, R> => {
    const { current } = this
    if (current === undefined) return this.connect(this.plan.stream)
    const { source } = current
    source.advance()
    const { chunk, ending } = source
    if (chunk !== undefined) {
      source.chunk = undefined
      this.delivered = chunk
      return Effect.succeed(chunk)
    }
    return ending === undefined ? this.awaitSource(current) : this.finish(current, ending)
  })

  close(exit: Adapter.AnyExit): Effect.Effect<void> {
    return this.hold?.close(exit) ?? Effect.void
  }

  /** Only a wait for the source is a gap. The time that the consumer takes is held to the deadline alone. */
  private awaitSource({ source, timer, attempt }: Current<A>): Pull<A, R> {
    return Effect.callback((resume) => {
      if (source.isReady) return resume(this.pull)
      const endGap = (): void => timer.limit(Number.POSITIVE_INFINITY)
      timer.limit(this.plan.idleTimeout ?? attempt.timeout)
      source.whenReady(() => {
        endGap()
        resume(this.pull)
      })
      return Effect.sync(endGap)
    })
  }

  /** Makes a call of the policy, and then pulls. */
  private connect(stream: Stream.Stream<A, unknown, R>, resume?: Adapter.Options["resume"]): Pull<A, R> {
    const open = (attempt: Adapter.Attempt, run: Stream.Stream<A, unknown, R>) => {
      const source = new Source<A>()
      attempt.hold((exit) => source.close(exit))
      return source.start(run)
    }
    let last: Adapter.Result | undefined
    const onResult = (result: Adapter.Result): void => {
      last = result
      if (result.held) this.hold = result.call.hold()
      this.plan.call.onResult?.(result)
    }
    const { actualCost: settle } = this.plan.call
    const before = this.delivered
    // A run that was set aside, or that delivered nothing, keeps its estimate.
    const actualCost =
      settle &&
      ((source: Source<A>) =>
        source === this.current?.source && this.delivered && this.delivered !== before
          ? settle(Arr.lastNonEmpty(this.delivered) as never)
          : undefined)
    const options = { ...this.plan.call, actualCost, coalesce: undefined, series: this.series, resume, onResult }
    return Effect.matchCauseEffect(
      Adapter.run(this.policy, (attempt) => open(attempt, stream), options),
      {
        onSuccess: (answer: Source<A> | A) => {
          const { call } = last as Adapter.Result
          if (answer instanceof Source) return this.adopt(answer, call)
          // Fault injection has put a value in the work's place. It is the stream's one element.
          const standIn = open(call, Stream.succeed(answer))
          this.hold = call.hold()
          return Effect.flatMap(standIn, (source) => this.adopt(source, call))
        },
        onFailure: (cause) => {
          // A refusal promises that nothing started, so a resumption that is refused ends as the stream did.
          const refused = last?.started === false && Adapter.isLocalRefusal(Cause.squash(cause))
          const exit = resume && refused ? resume.exit : Exit.failCause(cause)
          return Effect.andThen(this.close(exit), exit as Exit.Exit<never, unknown>)
        }
      }
    )
  }

  private adopt(source: Source<A>, attempt: Adapter.Attempt): Pull<A, R> {
    const hold = attempt.hold()
    const timer = hold.timer((error) => source.stop(error))
    this.current = { source, attempt, hold, timer }
    timer.limit(Number.POSITIVE_INFINITY)
    return this.pull
  }

  private finish({ attempt, hold }: Current<A>, ending: Exit.Exit<void, unknown>): Pull<A, R> {
    const release = hold.close(ending)
    if (Exit.isSuccess(ending)) return Effect.andThen(release, Cause.done())
    const { cause } = ending
    const now = attempt.now()
    // A stream that outlasts its deadline, or is interrupted, says nothing against the dependency.
    const cutShort = Cause.hasInterruptsOnly(cause) || now + Adapter.timerSlack >= attempt.deadline
    const { plan, delivered } = this
    const { resume } = plan
    const resumes = !cutShort && resume && delivered && attempt.policy.has("retry")
    // Long connections all break together at a deploy. Only their resumptions can show an outage.
    const afresh = resumes === true && now - attempt.startedAt >= plan.resetAfter
    if (!cutShort && !afresh) hold.fail(cause)
    if (!resumes) return Effect.andThen(release, Effect.failCause(cause))
    if (afresh) this.series = {}
    const rest = Stream.suspend(() => resume(Arr.lastNonEmpty(delivered)))
    return Effect.andThen(release, this.connect(rest, { attempt, exit: ending, afresh }))
  }
}
