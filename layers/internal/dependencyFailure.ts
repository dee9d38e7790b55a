// Tells a server whether a handler failed because a call to another service did.
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import * as Outcome from "../../src/Outcome.ts"

export interface DependencyFailure {
  readonly timedOut: boolean
  readonly retryable: boolean
}

/** Known by tag, so that an HTTP server does not load `effect/rpc`. */
export type RpcFailure = { readonly _tag: "RpcClientError" } | { readonly _tag: "RpcDependencyFailed" }

export const isRpcFailure = (error: unknown): error is RpcFailure =>
  Predicate.isTagged(error, "RpcClientError") || Predicate.isTagged(error, "RpcDependencyFailed")

const clientTags = ["HttpClientError", "RpcClientError", "AiError"]

/** For the error of one of Effect's clients, or of any client that got a response. */
export const dependencyFailure = (error: unknown): DependencyFailure | undefined => {
  if (Predicate.isTagged(error, "RpcDependencyFailed")) return error as typeof error & DependencyFailure
  const { status, source = "", headers, retryable } = Outcome.read(Exit.fail(error))
  if (headers === undefined && !clientTags.some((tag) => Outcome.hasTag(error, tag))) return undefined
  return { timedOut: status === 504 || /TIMEOUT|TIMEDOUT/.test(source), retryable }
}
