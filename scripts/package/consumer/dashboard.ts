// Copied into a folder that has only this package and effect, and run there.
import assert from "node:assert/strict"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { Layer } from "effect"
import { HttpRouter } from "effect/http"
import { Policy } from "effect-resilience"
import { Admin, Observability } from "effect-resilience/layers/observability"

class Risk extends Policy.Service<Risk>()("risk", { circuitBreaker: {} }) {}

const routes = Admin.layer().pipe(Layer.provide(Risk.layer), Layer.provide(Observability.layer()))
const { handler, dispose } = HttpRouter.toWebHandler(routes, { disableLogger: true })

const server = createServer(async (request, response) => {
  const answer = await handler(new Request(`http://127.0.0.1${request.url}`))
  response.writeHead(answer.status).end(await answer.text())
}).listen(0, "127.0.0.1")
await once(server, "listening")

const get = async (path: string): Promise<string> =>
  (await fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`)).text()

assert.match(await get("/"), /var uPlot/)
assert.match(await get("/resilience/view"), /"risk"/)
assert.match(await get("/metrics"), /^resilience_circuitbreaker_state\{name="risk",state="closed"\} 1$/m)

server.close()
await dispose()
