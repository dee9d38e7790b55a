// The receiver of the service's messages, with the troubles that real ones have.
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"

/** While it is `troubled` it gives each of these in turn, for so many requests. */
const answers = [503, 204, 401, 204, 302, 204]
const requestsPerAnswer = 12

/** A message that starts with `poison` always gets a 500. One that starts with `slow` gets no answer the first time. */
export const startDependency = async () => {
  const state = {
    troubled: true,
    deliveries: 0,
    /** Each message that it accepted, with the keys that it came under. */
    received: new Map<string, Set<unknown>>(),
    hung: new Set<string>(),
    statuses: new Set<number>()
  }
  let requests = 0
  const statusFor = (id: string) => {
    if (id.startsWith("poison")) return 500
    return (state.troubled && answers[Math.floor(requests++ / requestsPerAnswer) % answers.length]) || 204
  }
  const server = createServer(async (request, response) => {
    if (request.url === "/sign-in") return response.end("Please sign in")
    const id = await text(request).catch(() => undefined)
    if (id === undefined) return response.destroy()
    if (id.startsWith("slow") && !state.hung.has(id)) return state.hung.add(id)
    const status = statusFor(id)
    state.statuses.add(status)
    if (status === 204) {
      state.deliveries++
      state.received.set(id, (state.received.get(id) ?? new Set()).add(request.headers["idempotency-key"]))
    }
    return response.writeHead(status, { location: "/sign-in" }).end()
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  return { state, server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/` }
}
