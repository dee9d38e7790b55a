import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Headers from "effect/http/Headers"
import type * as Layer from "effect/Layer"
import type * as Rpc from "effect/rpc/Rpc"
import { RpcClientError } from "effect/rpc/RpcClientError"
import * as RpcMiddleware from "effect/rpc/RpcMiddleware"
import * as RpcSchema from "effect/rpc/RpcSchema"
import { SocketOpenError } from "effect/socket/Socket"
import * as Deadline from "../../src/Deadline.ts"
import * as Adapter from "../../src/extend/Adapter.ts"
import * as Priority from "../../src/Priority.ts"
import * as Correlation from "../http/Correlation.ts"
import { defaultMargin, timeBudget } from "../http/client/rules.ts"
import * as WireHeaders from "../http/WireHeaders.ts"
import { Guard } from "./Guard.ts"

/** A client does not show the definitions of its RPCs. Only its middleware sees them, so `withPolicy` listens here. */
export const RpcListener: Context.Reference<((rpc: Rpc.AnyWithProps) => void) | undefined> = Context.Reference<
  ((rpc: Rpc.AnyWithProps) => void) | undefined
>("effect-resilience/ResilientRpc/RpcListener", { defaultValue: () => undefined })

const forAnswer = Effect.map(Deadline.remaining, Duration.toMillis)

/** A stream outlasts its timeout, so the server must not be told to stop by then. */
const forStream = Effect.withFiberSucceed(
  (fiber) => Adapter.deadlineOf(fiber) - Adapter.nowOf(fiber.getRef(Clock.Clock))
)

/** Nobody waits for a call that is discarded. */
const forDiscarded = Effect.succeed(Number.POSITIVE_INFINITY)

/**
 * Until it has reconnected, a socket fails each new call with the error that closed it, as it did the calls that were
 * under way. Only here can the two be told apart: a new call fails as it is sent.
 */
const asNeverSent = <E>(error: E): E =>
  error instanceof RpcClientError && ["SocketCloseError", "SocketReadError"].includes(error.reason._tag)
    ? (new RpcClientError({ reason: new SocketOpenError({ kind: "Unknown", cause: error.reason }) }) as E)
    : error

/** `Guard` on the client. It sends the time that is left, less 50 ms for the answer, the priority and the correlation id. */
export const layerClient: Layer.Layer<RpcMiddleware.ForClient<Guard>> = RpcMiddleware.layerClient(
  Guard,
  ({ rpc, request, next }) =>
    Effect.withFiber((fiber) => {
      fiber.getRef(RpcListener)?.(rpc)
      const timeLeft = request.discard
        ? forDiscarded
        : RpcSchema.isStreamSchema(rpc.successSchema)
          ? forStream
          : forAnswer
      return Effect.flatMap(timeLeft, (left) =>
        Effect.flatMap(Priority.current, (priority) => {
          const ours = Headers.fromInput({
            [WireHeaders.timeout]: timeBudget(left, defaultMargin),
            [WireHeaders.priority]: priority === "normal" ? undefined : priority,
            [WireHeaders.correlationId]: fiber.getRef(Correlation.Id)
          })
          return Effect.mapError(next({ ...request, headers: Headers.merge(ours, request.headers) }), asNeverSent)
        })
      )
    })
)
