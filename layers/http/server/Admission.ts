import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import type * as Scope from "effect/Scope"
import { isResilienceError, type ResilienceError } from "../../../src/Errors.ts"
import type { AdapterOptions } from "../../../src/engine/adapter.ts"
import type { Call } from "../../../src/engine/Call.ts"
import type { Engine } from "../../../src/engine/Engine.ts"
import type { Problem } from "../Problem.ts"
import { problemOf, refuse } from "./answer.ts"
import { afterHandler } from "./detachedHandlers.ts"

type ReleasePermit = () => Effect.Effect<void> | undefined

/** One request's passage through a bulkhead or a rate limiter. A permit outlives the handler, until `release`. */
export class Admission implements AdapterOptions {
  readonly key: string | undefined
  readonly cost: number | undefined
  /** Called once, by `release`. */
  onRelease: (() => void) | undefined = undefined
  private started = false
  private released = false
  private releasePermit: ReleasePermit | undefined = undefined

  constructor(key?: string, cost?: number) {
    this.key = key
    this.cost = cost
  }

  /** One that lasts as long as its request: until the body has been sent, or the client has left. */
  static untilSent(key?: string): Effect.Effect<Admission, never, Scope.Scope> {
    return Effect.withFiber((fiber) => {
      const request = Context.getOrUndefined(fiber.context, HttpServerRequest)
      return Effect.acquireRelease(
        Effect.sync(() => new Admission(key)),
        (admission) => (request ? admission.releaseAfter(request) : admission.release())
      )
    })
  }

  /** Runs the handler, or answers the pattern's refusal. The handler's own failures pass untouched. */
  run<E, R>(
    engine: Engine,
    handler: Effect.Effect<HttpServerResponse, E, R>,
    describe: (refusal: ResilienceError) => Problem = problemOf
  ): Effect.Effect<HttpServerResponse, E, R> {
    return Effect.catchCause(engine.run(handler, this), (cause) => {
      const refusal = this.started ? undefined : Cause.squash(cause)
      return isResilienceError(refusal) ? refuse(describe(refusal)) : Effect.failCause(cause)
    })
  }

  /** Call it where nothing can interrupt, as in a finalizer. It does nothing the second time. */
  release(): Effect.Effect<void> {
    const { releasePermit, onRelease } = this
    this.released = true
    this.releasePermit = this.onRelease = undefined
    onRelease?.()
    return releasePermit?.() ?? Effect.void
  }

  /** `release`, for a request that is over. A handler that has outlived it keeps the permit until it ends. */
  releaseAfter(request: HttpServerRequest): Effect.Effect<void> {
    return afterHandler(request, () => this.release())
  }

  readonly onAttempt = (): void => {
    this.started = true
  }

  readonly takePermit = (_: Call, releasePermit: ReleasePermit): boolean => {
    if (!this.released) this.releasePermit = releasePermit
    return !this.released
  }
}
