// What a client and its server both know.
import * as Context from "effect/Context"
import type * as Rpc from "effect/rpc/Rpc"
import * as RpcMiddleware from "effect/rpc/RpcMiddleware"
import * as Schema from "effect/Schema"
import { BulkheadFull, DeadlineExceeded } from "../../src/Errors.ts"

/**
 * The handler ran, and failed because a call of its own did. An RPC's answer has no headers, so one of these that is not
 * `retryable` is also added to the `Cause` of any failure on which the server has spent retries.
 */
export class DependencyFailed extends Schema.TaggedError<DependencyFailed>()("RpcDependencyFailed", {
  timedOut: Schema.Boolean,
  retryable: Schema.Boolean
}) {
  override get message(): string {
    return `a dependency of the server ${this.timedOut ? "timed out" : "failed"}${this.retryable ? "" : ", and a retry will not help"}`
  }
}

/**
 * Carries the deadline, priority and correlation id, and sheds load. Its `BulkheadFull` proves that the handler never ran.
 * Add it after any other middleware, which puts it outside them.
 *
 * ```ts
 * const Inventory = RpcGroup.make(Stock, Reserve).middleware(ResilientRpc.Guard)
 * ```
 */
export class Guard extends RpcMiddleware.Service<Guard>()("effect-resilience/ResilientRpc/Guard", {
  error: Schema.Union([BulkheadFull, DeadlineExceeded, DependencyFailed]),
  requiredForClient: true
}) {}

export const Idempotent: Context.Reference<boolean | undefined> = Context.Reference<boolean | undefined>(
  "effect-resilience/ResilientRpc/Idempotent",
  { defaultValue: () => undefined }
)

/**
 * Declares whether an RPC is safe to repeat, whatever the policy says. It also adds `Guard`, through which a client
 * learns of it.
 *
 * ```ts
 * const Stock = Rpc.make("Stock", { success: Schema.Int }).pipe(ResilientRpc.idempotent(true))
 * ```
 */
export const idempotent =
  (safe: boolean) =>
  <R extends Rpc.Any>(rpc: R): Rpc.AddMiddleware<R, typeof Guard> =>
    (rpc as Rpc.Any as Rpc.Rpc<string>).annotate(Idempotent, safe).middleware(Guard) as never
