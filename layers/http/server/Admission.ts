import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import type * as Scope from "effect/Scope"
import { isResilienceError, type ResilienceError } from "../../../src/Errors.ts"
import * as Adapter from "../../../src/extend/Adapter.ts"
import type { CallerShares } from "../../internal/CallerShares.ts"
import type { Problem } from "../Problem.ts"
import { problemOf, refuse } from "./answer.ts"
import { clientKey } from "./clientAddress.ts"
import { afterHandler } from "./detachedHandlers.ts"

type Handler<E, R> = Effect.Effect<HttpServerResponse, E, R>

/** Runs the handler under a bulkhead or a rate limiter, or answers its refusal. The handler's own failures pass untouched. */
export const runOrRefuse = <E, R>(
  pattern: Adapter.Protector<ResilienceError>,
  handler: (attempt: Adapter.Attempt) => Handler<E, R>,
  options: Adapter.Options | undefined,
  describe: (refusal: ResilienceError) => Problem = problemOf
): Handler<E, R> => {
  let started = false
  const start = (attempt: Adapter.Attempt): Handler<E, R> => {
    started = true
    return handler(attempt)
  }
  return Effect.catchCause(Adapter.run(pattern, start, options), (cause) => {
    const refusal = started ? undefined : Cause.squash(cause)
    return isResilienceError(refusal) ? refuse(describe(refusal)) : Effect.failCause(cause as Cause.Cause<E>)
  })
}

/** One request's passage through a bulkhead. Its permit outlives the handler, until `release`. */
export class Admission {
  private readonly request: HttpServerRequest | undefined
  private onRelease: (() => void) | undefined = undefined
  private released = false
  private hold: Adapter.Hold | undefined = undefined

  /** One that lasts as long as its request: until the body has been sent, or the client has left. */
  static untilSent(): Effect.Effect<Admission, never, Scope.Scope> {
    return Effect.acquireRelease(
      Effect.withFiberSucceed(({ context }) => new Admission(Context.getOrUndefined(context, HttpServerRequest))),
      (admission) => admission.releaseAfterHandler()
    )
  }

  constructor(request: HttpServerRequest | undefined) {
    this.request = request
  }

  /** `runOrRefuse`, keeping the permit. */
  run<E, R>(
    bulkhead: Adapter.Protector<ResilienceError>,
    handler: (attempt: Adapter.Attempt) => Handler<E, R>,
    describe?: (refusal: ResilienceError) => Problem,
    options?: Adapter.CallOptions
  ): Handler<E, R> {
    const start = (attempt: Adapter.Attempt): Handler<E, R> => {
      if (!this.released) this.hold = attempt.hold()
      return handler(attempt)
    }
    return runOrRefuse(bulkhead, start, options, describe)
  }

  /** `run`, in the bulkhead or its reserve. The request counts towards its caller's share from now until `release`. */
  runShared<E, R>(
    shares: CallerShares,
    handler: (attempt: Adapter.Attempt) => Handler<E, R>,
    describe?: (refusal: ResilienceError) => Problem
  ): Handler<E, R> {
    return shares.admit(this.request ? clientKey(this.request) : "", (bulkhead, leave) => {
      this.onRelease = leave
      return this.run(bulkhead, handler, describe)
    })
  }

  /** Call it where nothing can interrupt, as in a finalizer. It does nothing the second time. */
  release(): Effect.Effect<void> {
    const { hold, onRelease } = this
    this.released = true
    this.hold = this.onRelease = undefined
    onRelease?.()
    return hold?.close() ?? Effect.void
  }

  /** `release`, for a request that is over. A handler that has outlived it keeps the permit until it ends. */
  releaseAfterHandler(): Effect.Effect<void> {
    return this.request ? afterHandler(this.request, () => this.release()) : this.release()
  }
}
