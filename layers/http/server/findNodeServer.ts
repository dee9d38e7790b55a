// Effect does not expose Node's server. A request's socket leads to it, but a connection may never send a request, so
// this listens on the diagnostics channel where Node announces each new connection.
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as NetAddress from "effect/net/NetAddress"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import { fieldOf } from "../../../src/extend/Adapter.ts"

export interface NodeServer {
  readonly listening: boolean
  keepAliveTimeout?: number
  requestTimeout?: number
  address(): { readonly address: string; readonly port: number } | string | null
  closeAllConnections?(): void
  on(event: "connection", listener: (socket: NodeSocket) => void): unknown
}

export interface NodeSocket {
  readonly destroyed: boolean
  readonly writableLength: number
  readonly server?: NodeServer
  readonly readableEnded: boolean
  readonly remoteAddress?: string
  /** Node's HTTP parser, which an upgrade takes away. */
  readonly parser?: unknown
  destroy(): unknown
  once(event: "close" | "end", listener: () => void): unknown
  off(event: "close" | "end", listener: () => void): unknown
}

const newConnections = "net.server.socket"

const addressOf = (server: NodeServer): NetAddress.SocketAddress | undefined => {
  const bound = server.address()
  if (bound === null) return undefined
  return typeof bound === "string"
    ? NetAddress.unixPathAddress(bound)
    : Result.getOrUndefined(NetAddress.inetAddressFromIpString(bound.address, bound.port))
}

/** Calls `found` at the next connection to that address, if a Node server accepts it before the scope closes. */
export const findNodeServer = (
  address: NetAddress.SocketAddress,
  found: (socket: NodeSocket) => void
): Effect.Effect<void, never, Scope.Scope> =>
  Effect.suspend(() => {
    // An import would keep this entry out of browsers.
    const channels = globalThis.process?.getBuiltinModule?.("node:diagnostics_channel")
    if (channels === undefined) return Effect.void
    const stop = (): void => void channels.unsubscribe(newConnections, onConnection)
    const onConnection = (message: unknown): void => {
      const socket = fieldOf(message, "socket") as NodeSocket | undefined
      if (!socket?.server || !Equal.equals(addressOf(socket.server), address)) return
      found(socket)
      // Some versions of Node skip the next subscriber if one leaves while they publish.
      queueMicrotask(stop)
    }
    return Effect.acquireRelease(
      Effect.sync(() => channels.subscribe(newConnections, onConnection)),
      () => Effect.sync(stop)
    )
  })
