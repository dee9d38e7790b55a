// `policy.fetch` beside bare `fetch`, to a loopback server in this process that answers at once.
// The argument is the number of calls in each round.
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { Effect } from "effect"
import { createPolicy } from "effect-resilience/promise"
import { shareOfBare } from "./shareOfBare.ts"

const calls = Number(process.argv[2] ?? 2_000)
const callers = 20
const bodies = { "12 bytes": Buffer.from('{"score":42}'), "1 MB": Buffer.alloc(1_000_000) }
const policy = createPolicy({ name: "fetch", idempotent: true, retry: {}, circuitBreaker: {}, bulkhead: {} })

const rows: Record<string, unknown> = {}
for (const [size, body] of Object.entries(bodies)) {
  const server = createServer((_, response) => response.end(body))
  await once(server.listen(0, "127.0.0.1"), "listening")
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`
  const read = (send: typeof fetch) => Effect.promise(async () => (await send(url)).arrayBuffer())
  const count = body.length > 1_000 ? Math.ceil(calls / 20) : calls
  rows[size] = await Effect.runPromise(shareOfBare(count, callers, read(fetch), read(policy.fetch)))
  server.close().closeAllConnections()
}
console.table(rows)
