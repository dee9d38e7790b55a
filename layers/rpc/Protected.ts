// The type of a client under a policy.
import type * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Headers from "effect/http/Headers"
import type * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type * as Adapter from "../../src/extend/Adapter.ts"

/** Effect's options for one call, and the policy's. */
export interface CallOptions extends Adapter.CallOptions {
  readonly headers?: Headers.Input | undefined
  readonly context?: Context.Context<never> | undefined
}

export interface StreamOptions<AsQueue> extends CallOptions {
  readonly asQueue?: AsQueue | undefined
  readonly streamBufferSize?: number | undefined
  /** The longest wait for each element after the first. Default: the policy's `timeout`. */
  readonly idleTimeout?: Duration.Input | undefined
}

type EffectMethod<Input, A, E, R> = <const Discard extends boolean = false>(
  input: Input,
  options?: CallOptions & { readonly discard?: Discard | undefined }
) => Effect.Effect<Discard extends true ? void : A, E, R>

type StreamMethod<Input, A, E, R> = <const AsQueue extends boolean = false>(
  input: Input,
  options?: StreamOptions<AsQueue>
) => AsQueue extends true
  ? Effect.Effect<Queue.Dequeue<A, E | Cause.Done>, never, R | Scope.Scope>
  : Stream.Stream<A, E, R>

type Method<Input, Output, Failure, Needs> = [Extract<Output, Stream.Stream<unknown, unknown, unknown>>] extends [never]
  ? [Output] extends [Effect.Effect<infer A, infer E, infer R>]
    ? EffectMethod<Input, A, E | Failure, R | Needs>
    : never
  : Output extends Stream.Stream<infer A, infer E, infer R>
    ? StreamMethod<Input, A, E | Failure, R | Needs>
    : never

/** The same methods, each with the policy's errors added to its own. */
export type Protected<Client, Failure, Needs = never> = {
  readonly [Tag in keyof Client]: Client[Tag] extends (input: infer Input, options?: never) => infer Output
    ? Method<Input, Output, Failure, Needs>
    : never
}
