import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"
import { Deferred, Effect, Exit } from "effect"

/** Loses the request, loses its answer, or holds the answer back until `release`. */
export type Fault = "cutBefore" | "cutAfter" | "hold"

/** Stands in front of PostgreSQL. The client must not prepare statements, so that each one's text is on the wire. */
export const startProxy = Effect.fnUntraced(function* (url: string) {
  const target = new URL(url)
  const upstreamPort = Number(target.port)
  const sockets = new Set<Socket>()
  const requests: Array<string> = []
  let armed: { text: string; fault: Fault; struck: Deferred.Deferred<() => void> } | undefined
  const server = createServer((client) => {
    const upstream = connect(upstreamPort, "127.0.0.1")
    const cut = () => [client, upstream].map((end) => end.destroy())
    for (const socket of [client, upstream]) sockets.add(socket.setNoDelay().on("error", cut).on("close", cut))
    let pending: typeof armed
    client.on("data", (chunk) => {
      requests.push(chunk.toString("latin1"))
      if (armed && chunk.includes(armed.text)) [pending, armed] = [armed, undefined]
      if (pending?.fault === "cutBefore") cut()
      else upstream.write(chunk)
    })
    upstream.on("data", (chunk) => {
      if (pending === undefined) return void client.write(chunk)
      if (pending.fault === "cutAfter") return void cut()
      upstream.pause()
      const release = () => void client.write(chunk, () => upstream.resume())
      Deferred.doneUnsafe(pending.struck, Exit.succeed(release))
      pending = undefined
    })
  })
  yield* Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening"))
  const cutAll = Effect.sync(() => {
    for (const socket of sockets) socket.destroy()
  })
  yield* Effect.addFinalizer(() =>
    Effect.andThen(
      cutAll,
      Effect.sync(() => server.close())
    )
  )
  target.port = `${(server.address() as AddressInfo).port}`
  return {
    url: target.href,
    requests,
    cutAll,
    /** Applies the fault to the next request with this text. For "hold", the result waits for the answer, and gives `release`. */
    arm: (text: string, fault: Fault) => {
      armed = { text, fault, struck: Deferred.makeUnsafe() }
      return Deferred.await(armed.struck)
    }
  }
})
