import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Headers from "effect/http/Headers"
import type { HttpClientError } from "effect/http/HttpClientError"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type * as Rpc from "effect/rpc/Rpc"
import * as RpcSchema from "effect/rpc/RpcSchema"
import * as Bulkhead from "../../src/Bulkhead.ts"
import * as Deadline from "../../src/Deadline.ts"
import { BulkheadFull, type InvalidPolicy, isResilienceError, type ResilienceError } from "../../src/Errors.ts"
import * as Adapter from "../../src/extend/Adapter.ts"
import * as Options from "../../src/extend/Options.ts"
import * as Priority from "../../src/Priority.ts"
import * as Tenant from "../../src/Tenant.ts"
import { addCorrelationId, Id } from "../http/correlationContext.ts"
import { clientKey } from "../http/server/clientAddress.ts"
import * as WireHeaders from "../http/WireHeaders.ts"
import { CallerShares } from "../internal/CallerShares.ts"
import { dependencyFailure, isRpcFailure, type RpcFailure } from "../internal/dependencyFailure.ts"
import { readOptions, timeLimit } from "../internal/options.ts"
import { DependencyFailed, Guard } from "./Guard.ts"

export interface Request {
  readonly rpc: Rpc.AnyWithProps
  readonly headers: Headers.Headers
  readonly client: Rpc.ServerClient
}

export interface ServerOptions {
  /** The longest a handler may take, unless it streams. A caller's budget can only shorten it. Default: 30 s. */
  readonly deadline?: Duration.Input | false | undefined
  /** A bulkhead's options. Default: 1,000 calls at once, under the name `rpc`. */
  readonly guard?: Omit<Bulkhead.Options, "perKey" | "maxKeys"> | undefined
  /** Streams can last for hours, so they have a bulkhead of their own, `NAME-streams`. Default: 1,000. */
  readonly maxStreams?: number | undefined
  /** `"caller"` believes what a caller claims. By default a caller can only lower its priority. */
  readonly priority?: "caller" | ((request: Request) => Priority.Priority | undefined) | undefined
  /** Who a call is for. Tenants that wait share permits fairly, in the guard and in the handler's own calls. */
  readonly tenant?: ((request: Request) => string | undefined) | undefined
}

const fields = {
  deadline: timeLimit,
  guard: Options.field("a section of options", false, (input) => (Options.isSection(input) ? input : undefined)),
  maxStreams: Options.whole(1),
  priority: Options.field('"caller", or a function of the request', false, (input) =>
    input === "caller" || Predicate.isFunction(input) ? input : undefined
  ),
  tenant: Options.callback("a function of the request")
}

/** Names are kept in memory, and may come from a header. */
const maxTenantLength = 512

const none = Number.POSITIVE_INFINITY

const priorityOf = (request: Request, { priority }: ServerOptions): Priority.Priority => {
  const claimed = WireHeaders.readPriority(request.headers)
  const granted = priority === "caller" ? claimed : priority?.(request)
  return Priority.all.find((known) => known === granted) ?? (claimed === "low" ? claimed : "normal")
}

/** Over HTTP each call is a client of its own, so only the address ties them together. */
const callerOf = ({ client }: Request, context: Context.Context<never>): string => {
  const request = Context.getOrUndefined(context, HttpServerRequest)
  return request ? clientKey(request) : `client ${client.id}`
}

const failed = (timedOut: boolean, retryable: boolean): DependencyFailed =>
  new DependencyFailed({ timedOut, retryable })

/** One call on the server. */
class Served {
  private started = false
  private retriesSpent = false

  readonly onReport = (report: Adapter.Report): void => {
    this.retriesSpent ||= report.spent
  }

  guarded<A, E, R>(shares: CallerShares, caller: string, handler: Effect.Effect<A, E, R>) {
    const start = Effect.suspend(() => {
      this.started = true
      return handler
    })
    return Effect.uninterruptibleMask((restore) =>
      shares.admit(caller, (bulkhead, leave) =>
        Effect.onExitPrimitive(restore(bulkhead.protect(start)), () => void leave())
      )
    )
  }

  /** Once the handler has started, a `BulkheadFull` would have the client repeat a write that may have taken effect. */
  answer<E>(cause: Cause.Cause<E>): Cause.Cause<E | DependencyFailed> {
    if (!this.started || !Cause.hasFails(cause)) return cause
    const sent = Cause.map(cause, (error) => (error instanceof BulkheadFull ? failed(false, true) : error))
    const spent = this.retriesSpent || Adapter.reportOf(cause)?.spent
    return spent ? Cause.combine(sent, Cause.fail(failed(false, false))) : sent
  }
}

/**
 * `Guard` on the server: the deadline, priority and correlation id, and a limit on calls in progress.
 *
 * ```ts
 * RpcServer.layerHttp({ group, path: "/rpc" }).pipe(Layer.provide([Handlers, ResilientRpc.layerServer({})]))
 * ```
 */
export const layerServer = (options: ServerOptions = {}): Layer.Layer<Guard, InvalidPolicy> =>
  Layer.effect(
    Guard,
    Effect.gen(function* () {
      const { name = "rpc", maxConcurrent = 1_000 } = options.guard ?? {}
      const { deadline = 30_000, maxStreams = 1_000 } = yield* readOptions(name, options, fields)
      const calls = yield* CallerShares.make(yield* Bulkhead.make({ ...options.guard, name, maxConcurrent }))
      const streams = yield* CallerShares.make(
        yield* Bulkhead.make({ name: `${name}-streams`, maxConcurrent: maxStreams })
      )

      return (handler, request) =>
        Effect.withFiber((fiber) => {
          const { headers, rpc } = request
          const served = new Served()
          const isStream = RpcSchema.isStreamSchema(rpc.successSchema)
          const guarded = served.guarded(isStream ? streams : calls, callerOf(request, fiber.context), handler)
          const millis = Math.min(isStream ? none : deadline, WireHeaders.readTimeout(headers) ?? none)
          const priority = priorityOf(request, options)
          const tenant = options.tenant?.(request)?.slice(0, maxTenantLength)
          let call = Deadline.within(guarded, millis)
          if (priority !== "normal") call = Priority.set(call, priority)
          if (tenant !== undefined) call = Tenant.set(call, tenant)
          const id = WireHeaders.readCorrelationId(headers) ?? fiber.getRef(Id) ?? crypto.randomUUID()
          // The fiber is this call's alone, so there is nothing to restore.
          fiber.setContext(Context.add(addCorrelationId(fiber.context, id), Adapter.ReportListener, served.onReport))
          return Effect.catchCause(call, (cause) => Effect.failCause(served.answer(cause)))
        })
    })
  )

type Answered = ResilienceError | RpcFailure | HttpClientError

/**
 * Lets a handler fail as its own calls do. A policy's error, or a failed RPC or HTTP request, becomes a `DependencyFailed`,
 * which names no policy or host.
 *
 * ```ts
 * Inventory.toLayer({ Stock: ({ sku }) => warehouse.Count({ sku }).pipe(ResilientRpc.answerErrors) })
 * ```
 */
export const answerErrors = <A, E, R>(
  self: Effect.Effect<A, E, R>
): Effect.Effect<A, Exclude<E, Answered> | DependencyFailed, R> =>
  Effect.catch(self, (given): Effect.Effect<never, Exclude<E, Answered> | DependencyFailed> => {
    const error = Adapter.carriedError(given)
    if (isResilienceError(error)) {
      return Effect.fail(failed(error._tag === "TimedOut" || error._tag === "DeadlineExceeded", true))
    }
    const failure =
      isRpcFailure(error) || Predicate.isTagged(error, "HttpClientError") ? dependencyFailure(error) : undefined
    return Effect.fail(failure ? failed(failure.timedOut, failure.retryable) : (given as Exclude<E, Answered>))
  })
