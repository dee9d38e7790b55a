// What the server must know of Node's sockets, which Effect's server does not show. Other platforms have none here.
// The timers are real ones under any Clock, as the sockets are.
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { SocketAddress } from "effect/net/NetAddress"
import type * as Scope from "effect/Scope"
import { fieldOf } from "../fieldOf.ts"
import { findNodeServer, type NodeServer } from "./findNodeServer.ts"

interface NodeSocket {
  readonly destroyed: boolean
  readonly writableLength: number
  readonly server?: NodeServer
  readonly readableEnded: boolean
  once(event: "close" | "end", listener: () => void): unknown
  off(event: "close" | "end", listener: () => void): unknown
}

export interface Connection {
  /** How many requests have arrived on it. A client may send the next before the last is answered. */
  requests: number
  /** A response has said `Connection: close`, so no later one would be sent. */
  closing: boolean
}

const nodeKeepAliveMillis = 5_000

/** Load balancers usually keep an idle connection for 60 s, and answer 502 if the server closes one as they reuse it. */
const keepAliveMillis = 75_000

/** Lets a client whose request was refused in the last moments read the answer. */
const lingerMillis = 500

const nextPoll = Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 10)))

const socketOf = (request: HttpServerRequest): NodeSocket | undefined =>
  fieldOf(request.source, "socket") as NodeSocket | undefined

/** Completes when the client has closed its connection. */
export const clientGone = (request: HttpServerRequest): Effect.Effect<void> =>
  Effect.callback((resume) => {
    const socket = socketOf(request)
    const gone = (): void => resume(Effect.void)
    if (socket?.destroyed || socket?.readableEnded) return gone()
    socket?.once("end", gone)
    socket?.once("close", gone)
    return Effect.sync(() => {
      socket?.off("end", gone)
      socket?.off("close", gone)
    })
  })

export class Connections {
  private readonly open = new Map<NodeSocket, Connection>()
  private server: NodeServer | undefined = undefined
  private longestDeadline = 0

  /** Finds Node's server at its first connection, so that `closeRemaining` works even if no request ever comes. */
  watch(address: SocketAddress): Effect.Effect<void, never, Scope.Scope> {
    return findNodeServer(address, (server) => this.adopt(server))
  }

  /** Keeps Node's `requestTimeout`, which holds for all routes alike, from ending a request before this deadline. */
  allowRequestsOf(millis: number): void {
    this.longestDeadline = millis
    this.adopt(this.server)
  }

  private adopt(server: NodeServer | undefined): void {
    if (server === undefined) return
    this.server ??= server
    // Any other value is the program's own choice.
    if (server.keepAliveTimeout === nodeKeepAliveMillis) server.keepAliveTimeout = keepAliveMillis
    if (server.requestTimeout && server.requestTimeout < this.longestDeadline) server.requestTimeout = 0
  }

  of(request: HttpServerRequest): Connection {
    const socket = socketOf(request)
    const known = socket && this.open.get(socket)
    if (known) return known
    const connection = { requests: 0, closing: false }
    if (socket?.destroyed === false) {
      this.open.set(socket, connection)
      this.adopt(socket.server)
      socket.once("close", () => this.open.delete(socket))
    }
    return connection
  }

  /** Waits for bytes that Node has not yet written and for pipelined responses, both of which closing would lose. */
  readonly flushed: Effect.Effect<void> = Effect.suspend(() =>
    [...this.open].some(([socket, { closing }]) => closing || socket.writableLength > 0)
      ? Effect.andThen(nextPoll, this.flushed)
      : Effect.void
  )

  /** Node's server does not finish closing while a connection has sent no request, or half of one. */
  readonly closeRemaining: Effect.Effect<void> = Effect.sync(() => {
    const { server } = this
    if (server) setTimeout(() => server.listening || server.closeAllConnections?.(), lingerMillis).unref()
  })
}
