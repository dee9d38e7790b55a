// How a policy judges the attempts of one RPC.
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Exit from "effect/Exit"
import type * as Rpc from "effect/rpc/Rpc"
import { RpcClientError } from "effect/rpc/RpcClientError"
import * as Schema from "effect/Schema"
import * as SchemaIssue from "effect/SchemaIssue"
import { BulkheadFull, DeadlineExceeded, isResilienceError } from "../../src/Errors.ts"
import * as Adapter from "../../src/extend/Adapter.ts"
import type { Reading } from "../../src/Outcome.ts"
import * as Rules from "../http/client/rules.ts"
import { foundNoConnection } from "../http/client/unsent.ts"
import { DependencyFailed, Guard, Idempotent } from "./Guard.ts"

/** What is known of one method of a client. */
export class Method {
  /** False until its definition has been seen, or a call has shown that it has no `Guard` to show one. */
  known = false
  idempotent: boolean | undefined = undefined
  guarded = false

  readonly learn = (rpc: Rpc.AnyWithProps): void => {
    this.known = true
    this.idempotent = Context.get(rpc.annotations, Idempotent)
    this.guarded = [...rpc.middlewares].some(({ key }) => key === Guard.key)
  }
}

/** An RPC server never redirects a call that it has run, so unlike any other POST's, this failure is proof enough. */
const neverConnected = ({ reason }: RpcClientError): boolean =>
  reason._tag === "SocketOpenError" || (reason._tag === "HttpError" && foundNoConnection(reason.cause))

const peerHasRetried = (exit: Adapter.AnyExit): boolean =>
  Exit.isFailure(exit) &&
  exit.cause.reasons.some(
    (reason) => Cause.isFailReason(reason) && reason.error instanceof DependencyFailed && !reason.error.retryable
  )

/** Effect throws for a payload that does not fit its schema. A server's defect never arrives in these classes. */
const isSchemaDefect = (defect: unknown): boolean =>
  Schema.isSchemaError(defect) || SchemaIssue.isIssue(Adapter.fieldOf(defect, "cause"))

const outranBudget = (attempt: Adapter.Attempt): boolean => {
  const left = Math.min(attempt.timeout, attempt.remaining() + attempt.now() - attempt.startedAt)
  const budget = Rules.timeBudget(left, Rules.defaultMargin)
  return budget !== undefined && Rules.outranBudget(attempt, Number(budget), Rules.defaultMargin)
}

export class RpcProtocol implements Adapter.Protocol {
  private readonly method: Method
  private readonly stated: boolean | undefined

  constructor(method: Method, stated: boolean | undefined) {
    this.method = method
    this.stated = stated
  }

  read(exit: Adapter.AnyExit, attempt: Adapter.Attempt): Partial<Reading> | undefined {
    if (Exit.isSuccess(exit)) return undefined
    if (Cause.hasDies(exit.cause)) {
      return isSchemaDefect(Cause.squash(exit.cause)) ? { outcome: "ignored", source: "SchemaError" } : undefined
    }
    const error = Adapter.firstError(exit)
    if (error instanceof RpcClientError) return neverConnected(error) ? { outcome: "unsent" } : undefined
    if (error instanceof DeadlineExceeded && outranBudget(attempt)) {
      return { outcome: "ignored", source: "the caller's deadline" }
    }
    if (error instanceof DependencyFailed) return { outcome: "transient", source: error._tag }
    return isResilienceError(error) ? undefined : { outcome: "success", source: "a declared error" }
  }

  forbidsRetry({ exit }: Adapter.Result): "AlreadyRetried" | undefined {
    return peerHasRetried(exit) ? "AlreadyRetried" : undefined
  }

  allowsRepeat({ exit, call }: Adapter.Result): boolean {
    const { method } = this
    if (method.guarded && Adapter.firstError(exit) instanceof BulkheadFull) return true
    // A method's first call starts before its definition is known, and so as if it were a write.
    return this.stated ?? method.idempotent ?? call.policy.settings.idempotent
  }

  readonly onResult = ({ exit, call }: Adapter.Result): void => {
    if (peerHasRetried(exit)) Rules.reportPeerRetries(call, undefined)
  }
}
