// What depends on the runtime: timers, async context, signals, fetch and streams. It closes no policy, and must exit.
import assert from "node:assert/strict"
import { AsyncLocalStorage } from "node:async_hooks"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { setTimeout as sleep } from "node:timers/promises"
import { createBalancer, createGroup, createPolicy, TimedOut, toResponse } from "effect-resilience/promise"

const never = (): Promise<never> => new Promise(() => {})
const retrying = { idempotent: true, retry: { backoff: { initial: 1 } } }

const hung = createPolicy({ name: "hung", timeout: 10, bulkhead: { maxConcurrent: 1 }, holdAbandonedFor: "1 hour" })
await assert.rejects(hung.run(never), TimedOut)
const refused = await hung.run(never).catch((error) => error)
assert.deepEqual([refused.name, toResponse(refused)?.status], ["BulkheadFull", 503])

const plain = createPolicy({ name: "plain" })
const aborted = plain.run(never, { signal: AbortSignal.timeout(5) })
await assert.rejects(aborted, { name: "TimeoutError" })

const inner = () => sleep(1).then(() => plain.run(({ remainingMs }) => remainingMs))
assert((await createPolicy({ name: "outer", deadline: 5000 }).run(inner)) <= 5000, "The deadline was not inherited")

const user = new AsyncLocalStorage<number>()
for (const options of [
  { bulkhead: { maxConcurrent: 1, maxWait: 10_000 } },
  { ...retrying, timeout: 10 },
  { idempotent: true, hedge: { after: 5 } }
]) {
  const { run } = createPolicy({ name: "context", ...options })
  const call = () =>
    run(({ attempt }) => ("idempotent" in options && attempt === 1 ? never() : sleep(1, user.getStore())))
  assert.deepEqual(await Promise.all([1, 2, 3].map((id) => user.run(id, call))), [1, 2, 3])
}

let requests = 0
const server = createServer(async (request, response) => {
  const body = Buffer.concat(await request.toArray())
  if (request.url === "/stall") response.write("start")
  else if (request.url === "/large") response.end("x".repeat(1_000_000))
  else response.writeHead(requests++ % 2 === 0 ? 503 : 200).end(body)
})
await once(server.listen(0, "127.0.0.1"), "listening")
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`

const group = createGroup()
const api = group.createPolicy({ name: "api", ...retrying, bulkhead: {}, fetch: { idleTimeout: 500 } })
const put = { method: "PUT", body: "data" }
for (const response of [await api.fetch(url, put), await api.fetch(new Request(url, put))]) {
  assert.deepEqual([response.status, response.url, await response.clone().text()], [200, url, "data"])
}
assert.equal((await (await api.fetch(`${url}large`)).text()).length, 1_000_000)
await assert.rejects((await api.fetch(`${url}stall`)).text(), TimedOut)
await (await api.fetch(`${url}stall`)).body?.cancel()
assert.equal(api.snapshot().bulkhead?.inFlight, 0)
assert.match(await group.prometheus(), /^resilience_calls_total\{name="api"/m)
assert.equal((await createBalancer({ name: "balanced", ...retrying, targets: [url] }).fetch("/")).status, 200)

server.close().closeAllConnections()
await assert.rejects(api.fetch(url), (error: Error) => !error.name.includes("HttpClient"))
console.log("done")
