import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"
import { Effect } from "effect"

/** An address in front of Redis, as managed services have. Setting `port` moves only the connections made after it. */
export const startProxy = Effect.fnUntraced(function* (port: number, rewrite = (request: string) => request) {
  const sockets = new Set<Socket>()
  const server = createServer((client) => {
    const upstream = connect(proxy.port, "127.0.0.1")
    for (const socket of [client, upstream]) {
      sockets.add(socket.setNoDelay())
      socket.on("error", () => {}).on("close", () => [client, upstream].map((end) => end.destroy()))
    }
    client.on("data", (chunk) => upstream.write(rewrite(chunk.toString("latin1")), "latin1"))
    upstream.pipe(client)
  })
  yield* Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening"))
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      server.close()
      for (const socket of sockets) socket.destroy()
    })
  )
  const proxy = { port, url: `redis://127.0.0.1:${(server.address() as AddressInfo).port}` }
  return proxy
})
