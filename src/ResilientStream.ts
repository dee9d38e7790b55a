/** A policy over a `Stream`. */
import * as Channel from "effect/Channel"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Adapter from "./extend/Adapter.ts"
import type { ActualCost } from "./extend/contract.ts"
import { callback, checkOptions, duration } from "./extend/Options.ts"
import { Subscription } from "./internal/stream/Subscription.ts"
import type { PolicyOrService } from "./Policy.ts"

export interface Options<A, E = never, R = never> extends Adapter.CallOptions {
  /** The longest wait for each element after the first. Default: the policy's `timeout`. `Infinity` turns it off. */
  readonly idleTimeout?: Duration.Input | undefined
  /**
   * The rest of the stream after its `last` element. With it, a failure after the first element is retried as any
   * other is. Every run counts towards the policy's `maxAttempts`.
   */
  readonly resume?: ((last: A) => Stream.Stream<A, E, R>) | undefined
  /**
   * The break of a run that lasted this long starts the attempts and the backoff again, costs no budget, and spares the
   * breaker. Default: 1 minute.
   */
  readonly resetAfter?: Duration.Input | undefined
  /** Settles `cost` with the rate limit when a run ends, however it does. It gets the last element delivered. */
  readonly actualCost?: ActualCost<A> | undefined
}

/** Otherwise a subscription that runs for days would end at its third break, however long ago the second was. */
const defaultResetAfter = 60_000

const schema = Schema.Struct({
  idleTimeout: Schema.optional(duration("above 0", "or Infinity")),
  resume: Schema.optional(callback("a function from the last element to a Stream")),
  resetAfter: Schema.optional(duration("above 0", "or Infinity"))
})

/** A stream is often protected anew for each request, and decoding costs as much as running a short one. */
const noneGiven: Result.Result<typeof schema.Type> = Result.succeed({})

/**
 * Protects each run of a stream. Up to its first element it is an ordinary call, with the policy's timeout and retries.
 * After that it keeps its permit until it ends, each gap has a timeout, and a failure counts against the breaker but is
 * retried only if `resume` says how.
 *
 * ```ts
 * changes(0).pipe(ResilientStream.protect(Feed, { idleTimeout: "1 minute", resume: (last) => changes(last.id) }))
 * ```
 */
export const protect: {
  <A, Failure, Needs = never, E2 = never, R2 = never>(
    policy: PolicyOrService<Failure, Needs>,
    options?: Options<NoInfer<A>, E2, R2>
  ): <E, R>(self: Stream.Stream<A, E, R>) => Stream.Stream<A, E | E2 | Failure, Exclude<R | R2, Scope.Scope> | Needs>
  <A, E, R, Failure, Needs = never, E2 = never, R2 = never>(
    self: Stream.Stream<A, E, R>,
    policy: PolicyOrService<Failure, Needs>,
    options?: Options<NoInfer<A>, E2, R2>
  ): Stream.Stream<A, E | E2 | Failure, Exclude<R | R2, Scope.Scope> | Needs>
} = dual(
  (args) => Stream.isStream(args[0]),
  <A, R>(
    stream: Stream.Stream<A, unknown, R>,
    given: PolicyOrService<unknown, R>,
    options: Options<A, unknown, R> = {}
  ) => {
    const { idleTimeout, resume, resetAfter, ...call } = options
    const checked =
      idleTimeout === undefined && resume === undefined && resetAfter === undefined
        ? noneGiven
        : checkOptions("ResilientStream", schema, { idleTimeout, resume, resetAfter })
    // A pipeable has no Layer to fail in, so a bad option is a defect.
    if (Result.isFailure(checked)) return Stream.die(checked.failure)
    const times = checked.success
    const plan = {
      stream,
      call,
      resume,
      idleTimeout: times.idleTimeout,
      resetAfter: times.resetAfter ?? defaultResetAfter
    }
    const subscribe = (policy: Adapter.Protector<unknown>, scope: Scope.Scope) => {
      const subscription = new Subscription(policy, plan)
      return Effect.as(
        Scope.addFinalizerExit(scope, (exit) => subscription.close(exit)),
        subscription.pull
      )
    }
    return Stream.fromChannel(
      Channel.fromTransform((_, scope) =>
        Effect.flatMapEager(Adapter.resolve(given), (policy) => subscribe(policy, scope))
      )
    )
  }
)
