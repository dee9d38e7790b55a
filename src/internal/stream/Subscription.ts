import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { nowOf } from "../../../schedules/internal/time.ts"
import * as Deadline from "../../Deadline.ts"
import { isRefusal } from "../../Errors.ts"
import type { AdapterOptions } from "../engine/adapter.ts"
import type { Call } from "../engine/Call.ts"
import type { Engine } from "../engine/Engine.ts"
import type { CallOptions } from "../options/types.ts"
import { startProgress } from "../retry/Series.ts"
import { timerSlack } from "../time/Timers.ts"
import { Overtime } from "./Overtime.ts"
import { Source } from "./Source.ts"

/** Times are in milliseconds. */
export interface Plan<A, R> {
  readonly stream: Stream.Stream<A, unknown, R>
  readonly call: CallOptions
  /** Undefined for the policy's timeout. */
  readonly idleTimeout: number | undefined
  readonly resume: ((last: A) => Stream.Stream<A, unknown, R>) | undefined
  readonly resetAfter: number
}

/** The run that is supplying elements, and the call that it is the successful attempt of. */
interface Current<A> {
  readonly source: Source<A>
  readonly call: Call
  readonly scope: Scope.Closeable
  readonly overtime: Overtime
}

type Pull<A, R> = Effect.Effect<Arr.NonEmptyReadonlyArray<A>, unknown, R>

/** One consumer's use of a protected stream. Reaching a first element is a call of the policy, and so is each resumption. */
export class Subscription<A, R> {
  private readonly engine: Engine
  private readonly plan: Plan<A, R>
  private readonly scope: Scope.Scope
  private progress = startProgress()
  private current: Current<A> | undefined = undefined
  private delivered: Arr.NonEmptyReadonlyArray<A> | undefined = undefined

  constructor(engine: Engine, plan: Plan<A, R>, scope: Scope.Scope) {
    this.engine = engine
    this.plan = plan
    this.scope = scope
  }

  readonly pull: Pull<A, R> = Effect.suspend((): Pull<A, R> => {
    const { current } = this
    if (current === undefined) return Effect.andThen(this.connect(this.plan.stream), this.pull)
    const { source, overtime, call } = current
    source.advance()
    const { chunk, ending } = source
    if (chunk !== undefined) {
      source.chunk = undefined
      this.delivered = chunk
      return Effect.succeed(chunk)
    }
    if (ending !== undefined) return this.finish(current, ending)
    // Only a wait for the source is a gap. The time that the consumer takes is held to the deadline alone.
    overtime.limit(this.plan.idleTimeout ?? call.timeout)
    const gap = Effect.onExitPrimitive(source.ready.await, () => void overtime.limit(Number.POSITIVE_INFINITY))
    return Effect.andThen(gap, this.pull)
  })

  private connect(stream: Stream.Stream<A, unknown, R>, broke?: Cause.Cause<unknown>): Effect.Effect<void, unknown, R> {
    const scope = Scope.forkUnsafe(this.scope)
    const calls = new Map<Scope.Scope | undefined, Call>()
    const options: AdapterOptions = {
      ...this.plan.call,
      scope,
      progress: this.progress,
      resumeAfter: broke && Exit.failCause(broke),
      onAttempt: (call) => void calls.set(call.attemptScope, call)
    }
    // The engine gives the work its Scope.
    const firstElement = this.engine.run(Source.start(stream), options) as Effect.Effect<Source<A> | A, unknown, R>
    return Effect.matchCauseEffect(firstElement, {
      onSuccess: (answer) => {
        if (answer instanceof Source) return this.adopt(answer, calls.get(answer.scope) as Call, scope)
        // Fault injection has put a value in the work's place. It is the stream's one element.
        const standIn = Scope.provide(Source.start(Stream.succeed(answer)), scope)
        return Effect.flatMap(standIn, (source) => this.adopt(source, [...calls.values()].at(-1) as Call, scope))
      },
      // A refusal promises that nothing started, so a resumption that is refused ends as the stream did.
      onFailure: (cause) =>
        Effect.failCause(broke && isRefusal(Cause.squash(cause)) && calls.size === 0 ? broke : cause)
    })
  }

  private adopt(source: Source<A>, call: Call, scope: Scope.Closeable): Effect.Effect<void> {
    const overtime = new Overtime(this.engine, call, (error) => source.stop(error))
    this.current = { source, call, scope, overtime }
    const start = Effect.sync(() => overtime.limit(Number.POSITIVE_INFINITY))
    const stop = Effect.sync(() => overtime.cancel())
    return Effect.andThen(Scope.addFinalizer(scope, stop), start)
  }

  private finish({ call, scope }: Current<A>, ending: Exit.Exit<void, unknown>): Pull<A, R> {
    const release = Scope.close(scope, ending)
    if (Exit.isSuccess(ending)) return Effect.andThen(release, Cause.done())
    const { cause } = ending
    const now = nowOf(call.clock)
    // A stream that outlasts its deadline, or is interrupted, says nothing against the dependency.
    const cutShort = Cause.hasInterruptsOnly(cause) || now + timerSlack >= call.deadline
    if (!cutShort) call.failedLater(cause)
    const { plan, delivered } = this
    const { resume } = plan
    if (cutShort || !resume || !delivered || !this.engine.patterns.retry) {
      return Effect.andThen(release, Effect.failCause(cause))
    }
    if (now - call.startedAt >= plan.resetAfter) this.progress = startProgress()
    const rest = Stream.suspend(() => resume(Arr.lastNonEmpty(delivered)))
    // The new call must not start the policy's deadline afresh.
    const resumed = Deadline.within(this.connect(rest, cause), call.deadline - now)
    return release.pipe(Effect.andThen(resumed), Effect.andThen(this.pull))
  }
}
