// One replica: an HTTP server on loopback with a few workers. Its parent may tell it to slow down.
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { Effect, Semaphore } from "effect"

const workers = Semaphore.makeUnsafe(Number(process.argv[2]))
let millis = Number(process.argv[3])

const server = createServer((_, response) => {
  Effect.runFork(
    Effect.andThen(
      workers.withPermits(1)(Effect.sleep(millis)),
      Effect.sync(() => response.end("ok"))
    )
  )
})
server.listen(0, "127.0.0.1", () => process.send?.((server.address() as AddressInfo).port))
process.on("message", (slowdown: number) => {
  millis *= slowdown
})
process.on("disconnect", () => process.exit())
