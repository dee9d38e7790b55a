// What the server must know of Node's sockets, which Effect's server does not show. Other platforms have none here.
// The timers are real ones under any Clock, as the sockets are.
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { SocketAddress } from "effect/net/NetAddress"
import type * as Scope from "effect/Scope"
import { addressKey } from "./clientAddress.ts"
import { findNodeServer, type NodeServer, type NodeSocket } from "./findNodeServer.ts"

export interface Connection {
  /** How many requests have arrived on it. A client may send the next before the last is answered. */
  requests: number
  inProgress: number
  /** What `requests` was at the last look for idle connections. */
  seen: number
  /** A response has said `Connection: close`, so no later one would be sent. */
  closing: boolean
}

const nodeKeepAliveMillis = 5_000

/** Load balancers usually keep an idle connection for 60 s, and answer 502 if the server closes one as they reuse it. */
const keepAliveMillis = 75_000

/** Lets a client whose request was refused in the last moments read the answer. */
const lingerMillis = 500

/** A connection is closed only if it was idle at two looks in a row, so that one whose request is on its way is spared. */
const idleCheckMillis = 1_000

const nextPoll = Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 10)))

const socketOf = (request: HttpServerRequest): NodeSocket | undefined =>
  (request.source as { readonly socket?: NodeSocket }).socket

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
  maxIdlePerAddress: number = Number.POSITIVE_INFINITY
  private idleCheck: ReturnType<typeof setTimeout> | undefined = undefined
  private readonly open = new Map<NodeSocket, Connection>()
  private server: NodeServer | undefined = undefined
  private longestDeadline = 0

  /** Finds Node's server at its first connection, so that `closeRemaining` works even if no request ever comes. */
  watch(address: SocketAddress): Effect.Effect<void, never, Scope.Scope> {
    return findNodeServer(address, (socket) => this.add(socket))
  }

  /** Keeps Node's `requestTimeout`, which holds for all routes alike, from ending a request before this deadline. */
  allowRequestsOf(millis: number): void {
    this.longestDeadline = millis
    this.adopt(this.server)
  }

  private adopt(server: NodeServer | undefined): void {
    if (server === undefined) return
    if (this.server === undefined) server.on("connection", (socket) => this.add(socket))
    this.server ??= server
    // Any other value is the program's own choice.
    if (server.keepAliveTimeout === nodeKeepAliveMillis) server.keepAliveTimeout = keepAliveMillis
    if (server.requestTimeout && server.requestTimeout < this.longestDeadline) server.requestTimeout = 0
  }

  of(request: HttpServerRequest): Connection {
    const socket = socketOf(request)
    return (socket && this.open.get(socket)) ?? this.add(socket)
  }

  private add(socket: NodeSocket | undefined): Connection {
    const connection = { requests: 0, inProgress: 0, seen: -1, closing: false }
    if (socket?.destroyed === false && !this.open.has(socket)) {
      this.open.set(socket, connection)
      this.adopt(socket.server)
      socket.once("close", () => this.open.delete(socket))
      this.watchIdle()
    }
    return connection
  }

  private watchIdle(): void {
    if (this.open.size > this.maxIdlePerAddress) {
      this.idleCheck ??= setTimeout(() => this.closeExcessIdle(), idleCheckMillis).unref()
    }
  }

  /** Each address keeps its oldest. */
  private closeExcessIdle(): void {
    const idle = new Map<string, number>()
    for (const [socket, connection] of this.open) {
      const quiet = connection.seen === connection.requests && connection.inProgress === 0
      connection.seen = connection.inProgress === 0 ? connection.requests : -1
      if (!quiet || !socket.parser || socket.writableLength > 0 || socket.remoteAddress === undefined) continue
      const address = addressKey(socket.remoteAddress)
      const count = (idle.get(address) ?? 0) + 1
      idle.set(address, count)
      if (count > this.maxIdlePerAddress) socket.destroy()
    }
    this.idleCheck = undefined
    this.watchIdle()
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
